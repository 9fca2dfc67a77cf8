"""A column's distribution from weighted draws of it."""

import math

import torch
from torch import Tensor

from flowzoo.tables.codecs.table import UNLIKELY
from flowzoo.tables.columns import Column
from flowzoo.tables.questions.law import TINY, Law, interpolated

KNOTS, LAST_Z, FAR_Z = 97, 3.0, 30.0
TAIL_KNOTS = 16  # the last ones, whose slope goes on beyond the draws
SMOOTHINGS, GAP = 12, 4.0  # a piece so many times as long as its neighbour lies between modes


class Drawn(Law):
    """The ordinary values' CDF is Φ(z), where z is a broken line through their quantiles.

    Args:
        column: the one described.
        values, weights: (rows, draws). An empty cell does not count.
    """

    def __init__(self, column: Column, values: Tensor, weights: Tensor) -> None:
        weights = weights * values.isfinite() + TINY
        weights = weights / weights.sum(1, keepdim=True)
        points = values.new_tensor(sorted(column.points))
        shared = torch.isin(values, points)
        chances = weights.new_full((len(values), len(points)), UNLIKELY / max(1, len(points)))
        if len(points):
            places = torch.searchsorted(points, values.contiguous()).clamp(max=len(points) - 1)
            chances = chances.scatter_add(1, places, weights * shared)
        weights = weights * ~shared * (not column.levels)
        whole = chances.sum(1, keepdim=True) + weights.sum(1, keepdim=True)
        self.share = weights.sum(1, keepdim=True) / whole
        if column.whole:  # spread over their steps, so that the line has no jumps
            values = values + (torch.rand_like(values) - 0.5) * (column.step or 1) * 0.99
        self.knots, self.z = _line(column, values.masked_fill(shared, math.nan), weights)
        super().__init__(column, points, chances / whole, self.knots[:, :1], self.knots[:, -1:])

    def ordinary_below(self, values: Tensor) -> Tensor:
        if self.step:  # up to the end of the last step that is at most the value
            values = self._nearest(values - 0.499 * self.step) + self.step / 2
        return self.share * torch.special.ndtr(interpolated(values, self.knots, self.z)[0])

    def ordinary_density(self, values: Tensor) -> Tensor:
        z, slope = interpolated(values, self.knots, self.z)
        return self.share * (-z.square() / 2).exp() / math.sqrt(math.tau) * slope


def _line(column: Column, values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Quantiles of the values that are not NaN, and the standard normal's, (rows, knots)."""
    largest = values.nan_to_num(-math.inf).amax(1, keepdim=True).nan_to_num(neginf=0)
    values, order = values.where(values.isfinite(), largest).sort(1)
    weights = weights.gather(1, order) + TINY
    shares = (weights.cumsum(1) - weights / 2) / weights.sum(1, keepdim=True)
    z = torch.linspace(-LAST_Z, LAST_Z, KNOTS, dtype=values.dtype, device=values.device)
    knots = interpolated(torch.special.ndtr(z).expand(len(values), -1), shares, values)[0]
    for _ in range(SMOOTHINGS):
        before, after = knots.diff()[:, :-1], knots.diff()[:, 1:]
        alike = (before < GAP * after) & (after < GAP * before)
        knots[:, 1:-1] += (after - before) / 4 * alike
    reach = (FAR_Z - LAST_Z) / (z[TAIL_KNOTS] - z[0])
    first = knots[:, :1] - reach * (knots[:, TAIL_KNOTS, None] - knots[:, :1])
    last = knots[:, -1:] + reach * (knots[:, -1:] - knots[:, -1 - TAIL_KNOTS, None])
    margin = column.whole / 2
    low = -math.inf if column.low is None else column.low - margin
    high = math.inf if column.high is None else column.high + margin
    z = torch.cat([z.new_tensor([-FAR_Z]), z, z.new_tensor([FAR_Z])]).expand(len(values), -1)
    return torch.cat([first, knots, last], 1).clamp(low, high), z
