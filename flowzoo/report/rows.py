"""Choosing the rows for a check, and counting how much evidence they hold."""

from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.data.dataset import Rows

MOST_WEIGHED = 1 << 20


class Estimate(NamedTuple):
    value: float
    error: float


def at_random(rows: Rows, count: int) -> Rows:
    """Up to `count` rows, with their weights. A row of weight zero is not part of the data."""
    places = torch.arange(len(rows)) if rows.weight is None else rows.weight.nonzero()[:, 0]
    return rows[places[torch.randperm(len(places))[:count]]]


def by_weight(rows: Rows, count: int) -> Rows:
    """Up to `count` rows without weights, among which a heavy row comes more often."""
    if rows.weight is None:
        return at_random(rows, count)
    places = torch.randperm(len(rows))
    places = places[rows.weight[places] > 0][:MOST_WEIGHED]
    count, edges = min(count, len(places)), rows.weight[places].double().cumsum(0)
    # Even steps through the summed weights repeat no row needlessly.
    steps = (torch.randperm(count).double() + 0.5) * edges[-1] / count
    chosen = rows[places[torch.searchsorted(edges, steps)]]
    return Rows(chosen.values, chosen.context, None, chosen.number)


def joined(first: Rows, second: Rows) -> Rows:
    values = torch.cat([first.values, second.values])
    if first.context is None or second.context is None:
        return Rows(values)
    return Rows(values, torch.cat([first.context, second.context]))


def weights(rows: Rows) -> Tensor:
    return torch.ones(len(rows)).double() if rows.weight is None else rows.weight.double()


def effective_count(weight: Tensor) -> float:
    """How many rows of equal weight would tell as much (Kish)."""
    return float(1 / (weight / weight.sum()).square().sum())


def identities(values: Tensor) -> Tensor:
    """A number from 0 for each row, in the order in which they first come. Equal rows share it."""
    flat = values.flatten(1)
    if flat.is_floating_point():  # one pattern of bits for NaN, and one for zero
        flat = (flat + 0.0).masked_fill(flat.isnan(), torch.nan)
    seen: dict[bytes, int] = {}
    return torch.tensor([seen.setdefault(row.tobytes(), len(seen)) for row in flat.numpy()])


def distinct(same: Tensor) -> Tensor:
    """The place of the first row with each of these `identities`."""
    first = torch.full((int(same.max()) + 1,), len(same))
    return first.scatter_reduce(0, same, torch.arange(len(same)), "amin")


def merged(rows: Rows, others: Rows) -> Rows:
    """The rows with each set of duplicates as one row of their summed weight.

    A duplicate is no new evidence. But a row that `others` hold too is just a common one, as
    discrete data have them, and each of its repeats counts.
    """
    both = joined(others, rows)
    same = identities(both.values)
    if both.context is not None:
        same = identities(torch.stack([same, identities(both.context)], 1))
    common, same = same[: len(others)].max(), same[len(others) :]
    places = torch.arange(len(rows))
    owner = torch.where(same <= common, places, distinct(same)[same])
    kept = rows[owner == places]
    return Rows(kept.values, kept.context, owner.bincount(weights(rows))[owner.unique()])


def share(flags: Tensor) -> Estimate:
    """The share of independent flags that are set. Its error is not zero even if none is."""
    padded = (float(flags.sum()) + 1) / (len(flags) + 2)
    return Estimate(float(flags.double().mean()), (padded * (1 - padded) / len(flags)) ** 0.5)
