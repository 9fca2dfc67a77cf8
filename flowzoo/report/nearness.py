"""Whether samples lie nearer to the rows that the model learned from than to rows it never saw.

A model that remembers nothing cannot tell which rows were held out. So each figure compares
training rows with held-out ones, and its error is what another split would change.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.data.features import Feature
from flowzoo.report.rows import Estimate, distinct, identities

MOST_COLUMNS = 48
CODE_LENGTH = 6  # coordinates for a column of labels
DISTANCES_AT_ONCE = 1 << 21


class Nearness(NamedTuple):
    """Both figures are scaled to a held-out set as large as the training set.

    Attributes:
        nearer: the share of samples whose nearest row is a training row; ideally a half.
        copies: the share that equal a training row, less the share that equal a held-out row.
        new_rows: how many distinct held-out rows are not training rows too.
    """

    nearer: Estimate
    copies: Estimate
    new_rows: int


def nearness(columns: list[Feature], train: Tensor, held: Tensor, samples: Tensor) -> Nearness:
    """Given columns do not count, since a sample repeats them by design."""
    modelled = [i for i, column in enumerate(columns) if not column.given]
    count = len(train) + len(held)
    values = torch.cat([train, held, samples])[:, modelled]
    same = identities(values)
    real, drawn = same[:count], same[count:]
    size = real.bincount().double()
    held_size = real[len(train) :].bincount(minlength=len(size)).double()

    points = _points(values, [columns[i] for i in modelled], count)
    exact = drawn < len(size)
    nearest = torch.cat([drawn[exact], _nearest(points[count:][~exact], points[distinct(real)])])
    # Each distinct row counts once, and is held out in the proportion in which its repeats are.
    unseen = held_size / size
    part = float(unseen.mean())
    # Equal rows that lie on one side of the split may have been put there as one.
    freedom = torch.where((unseen > 0) & (unseen < 1), size, 1)

    def missed(rows: Tensor) -> Estimate:
        """What share of the samples the held-out rows lack, of those that are their due."""
        won = rows.bincount(minlength=len(size)).double() / len(samples)
        surplus = won - won.mean()
        variance = part * (1 - part) * (surplus.square() / freedom).sum()
        return Estimate(0.0 - float(surplus @ unseen), float(variance.sqrt()))

    near, equal = missed(nearest), missed(drawn[exact])
    per_training_row, per_held_row = 1 + near.value / (1 - part), 1 - near.value / part
    both = per_training_row + per_held_row
    return Nearness(
        Estimate(per_training_row / both, near.error / (2 * both * part * (1 - part))),
        Estimate(equal.value / part, max(equal.error / part, 1 / len(samples))),
        int((unseen == 1).sum()),
    )


def _points(values: Tensor, columns: list[Feature], real: int) -> Tensor:
    """Coordinates in which all columns count about alike. The first `real` rows set the scales.

    A number is its rank, a label a random direction, and being empty a coordinate of its own.
    """
    parts = []
    for i in torch.randperm(len(columns))[:MOST_COLUMNS].tolist():
        cells = values[:, i].contiguous()
        empty = cells.isnan()
        if columns[i].kind == "label":
            place = cells.nan_to_num(-1).unique(return_inverse=True)[1]
            codes = torch.randn(int(place.max()) + 1, CODE_LENGTH)
            parts.append((codes / codes.norm(dim=1, keepdim=True) / 2)[place])
            continue
        known = cells[:real][~empty[:real]].sort().values
        ranks = torch.searchsorted(known, cells) + torch.searchsorted(known, cells, right=True)
        parts.append((ranks / max(2 * len(known), 1) - 0.5).masked_fill(empty, 0)[:, None])
        if empty.any():
            parts.append(empty[:, None].float())
    return torch.cat(parts, 1)


def _nearest(samples: Tensor, rows: Tensor) -> Tensor:
    """The place of each sample's nearest row. A random order keeps ties from favouring any."""
    order = torch.randperm(len(rows))
    rows = rows[order]
    half = rows.square().sum(1) / 2
    places = [
        torch.from_numpy(torch.addmm(half, part, rows.T, alpha=-1).numpy().argmin(1))
        for part in samples.split(max(1, DISTANCES_AT_ONCE // len(rows)))
    ]
    return order[torch.cat(places)]
