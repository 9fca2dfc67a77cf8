"""Whether the samples' numbers stay where the data's are."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.data.features import Feature
from flowzoo.report.rows import Estimate, distinct, identities, share

TAIL_ROWS, FEWEST_TAIL_ROWS = 20, 10
CAUTION = 1.4  # about two errors of Hill's estimate from that many rows
ODDS = 1000  # against a false alarm, over all columns
SEVERAL, ODDS_OF_ONE = 4, 10  # several samples may each be less unlikely
MOST_REACH, MOST_REACH_OF_SEVERAL = 100, 10  # times the farthest row, however heavy its tail


class Beyond(NamedTuple):
    """The column that is most often sampled outside the data's range, and how often.

    `luck` is the most that a right model would show, since the data miss some of the true range.
    """

    column: str
    share: Estimate
    luck: float


class Wild(NamedTuple):
    """How many samples hold a wild value, and in which columns, the worst first.

    They are not `certain` if a very heavy tail, seen in few rows, could explain them.
    """

    wild: int
    samples: int
    columns: list[str]
    rows: float
    certain: bool


def ranges(
    columns: list[Feature], real: Tensor, samples: Tensor, rows: float
) -> tuple[Beyond, Wild] | None:
    """The `real` rows are worth `rows` independent ones. None if no column has a range to leave."""
    low, high = _ends(real)
    numbers = torch.tensor([c.kind == "number" and not c.given for c in columns]) & (low < high)
    if not numbers.any():
        return None
    names = [column.name for column, number in zip(columns, numbers, strict=True) if number]
    real, samples, low, high = (part[..., numbers] for part in (real, samples, low, high))

    outside = (samples < low) | (samples > high)
    worst = int(outside.sum(0).argmax())
    # The mass beyond the least and the greatest of n rows exceeds t/n with chance (1 + t)·exp(−t).
    log_odds = math.log(ODDS * len(names))
    luck = (log_odds + math.log(1 + 2 * log_odds)) / rows
    beyond = Beyond(names[worst], share(outside[:, worst]), luck)

    real = real[distinct(identities(real))]  # duplicates would make a tail look light
    center = real.nanmedian(0).values
    (above, upper), (below, lower) = _tail(real - center), _tail(center - real)

    def far(odds: float, most: float) -> Tensor:
        rarity = max(1, odds * len(names) * len(samples) / rows)
        top = (center + above * (rarity**upper).clamp(max=most)).maximum(2 * high - low)
        bottom = (center - below * (rarity**lower).clamp(max=most)).minimum(2 * low - high)
        return (samples > top) | (samples < bottom)

    def beyond_tails(leeway: float) -> Tensor:
        unlikely = far(ODDS_OF_ONE, leeway * MOST_REACH_OF_SEVERAL)
        return far(ODDS, leeway * MOST_REACH) | (unlikely & (unlikely.sum(0) >= SEVERAL))

    # In a tail as heavy as 1/x, k times as many samples as rows rightly reach k times as far.
    certain = beyond_tails(max(1, len(samples) / rows))
    wild = certain if certain.any() else beyond_tails(1)
    counts, order = wild.sum(0).sort(descending=True, stable=True)
    named = [names[i] for i in order[counts > 0].tolist()]
    return beyond, Wild(int(wild.any(1).sum()), len(samples), named, rows, bool(certain.any()))


def _ends(values: Tensor) -> tuple[Tensor, Tensor]:
    return values.nan_to_num(math.inf).amin(0), values.nan_to_num(-math.inf).amax(0)


def _tail(distances: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's greatest distance, and γ: a value r times rarer lies r^γ times farther out.

    γ is Hill's estimate, or that of a very heavy tail if there are few rows for it.
    """
    tail = distances.nan_to_num(0).topk(min(TAIL_ROWS, len(distances)), 0).values.clamp(min=0)
    logs = tail.log().masked_fill(tail == 0, math.nan)
    heaviness = CAUTION * (logs.nanmean(0) - _ends(logs)[0])
    return tail[0], heaviness.where((tail > 0).sum(0) >= FEWEST_TAIL_ROWS, CAUTION)
