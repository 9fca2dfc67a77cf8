"""A column's distribution from weighted draws of it."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.special import ndtr, ndtri

from flowzoo.tables.codecs.table import UNLIKELY
from flowzoo.tables.columns import Column
from flowzoo.tables.frames import LAST_DIGITS
from flowzoo.tables.questions.law import TINY, Law, interpolated

# Half of the knots are quantiles, and half are evenly spaced, which finds a gap between modes.
KNOTS, LAST_Z, FAR_Z = 48, 3.0, 30.0
TAIL_KNOTS = 8  # the last quantiles, whose slope goes on beyond the draws
SMOOTHINGS, SLIVER = 24, 1e-13


class Drawn(Law):
    """The ordinary values' CDF is Φ(z), where z is a broken line through their quantiles.

    Args:
        column: the one described.
        values, weights: (rows, draws). The weights sum to the effective number of draws.
            An empty cell does not count.
    """

    def __init__(self, column: Column, values: Tensor, weights: Tensor) -> None:
        weights = weights * values.isfinite() + TINY
        varies = (values != values[:, :1]).any(1, keepdim=True)
        self.fixed = values[:, :1].masked_fill(varies, math.nan)  # where other cells decide it
        points = values.new_tensor(sorted(column.points))
        shared = torch.isin(values, points)
        chances = UNLIKELY * weights.sum(1, keepdim=True).expand(-1, len(points))
        if len(points):
            places = torch.searchsorted(points, values.contiguous()).clamp(max=len(points) - 1)
            chances = chances.scatter_add(1, places, weights * shared)
        weights = weights * ~shared * (not column.levels)
        whole = chances.sum(1, keepdim=True) + weights.sum(1, keepdim=True)
        self.share = weights.sum(1, keepdim=True) / whole
        if column.whole:  # spread over their steps, so that the line has no jumps
            values = values + (torch.rand_like(values) - 0.5) * (column.step or 1) * varies
        self.knots, self.z = _line(column, values.masked_fill(shared, math.nan), weights)
        super().__init__(column, points, chances / whole, self.knots[:, :1], self.knots[:, -1:])

    def _unless_fixed(self, found: Tensor) -> Tensor:
        return found.where(self.fixed.isnan(), self.fixed)

    def icdf(self, shares: Tensor) -> Tensor:
        return self._unless_fixed(super().icdf(shares))

    def mean(self) -> Tensor:
        return self._unless_fixed(super().mean()[:, None])[:, 0]

    def around(self, values: Tensor) -> tuple[Tensor, Tensor]:
        before, after = super().around(values)
        hit = torch.isclose(values, self.fixed, LAST_DIGITS, 0)
        return before.masked_fill(hit, 0), after.masked_fill(hit, 1)

    def ordinary_below(self, values: Tensor) -> Tensor:
        if self.step:  # up to the end of the last step that is at most the value
            values = self._nearest(values - 0.499 * self.step) + self.step / 2
        return self.share * ndtr(interpolated(values, self.knots, self.z)[0])

    def ordinary_density(self, values: Tensor) -> Tensor:
        z, slope = interpolated(values, self.knots, self.z)
        return self.share * (-z.square() / 2).exp() / math.sqrt(math.tau) * slope


def _line(column: Column, values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Quantiles of the values that are not NaN, and the standard normal's, (rows, knots)."""
    largest = values.nan_to_num(-math.inf).amax(1, keepdim=True).nan_to_num(neginf=0)
    values, order = values.where(values.isfinite(), largest).sort(1)
    weights = weights.gather(1, order) + TINY
    effective = weights.sum(1, keepdim=True)
    shares = (weights.cumsum(1) - weights / 2) / effective
    z = torch.linspace(-LAST_Z, LAST_Z, KNOTS, dtype=values.dtype, device=values.device)
    quantiles = interpolated(ndtr(z).expand(len(values), -1), shares, values)[0]
    first, last = quantiles[:, :1], quantiles[:, -1:]
    even = torch.lerp(first, last, (z[1:] + z[:-1]) / (4 * LAST_Z) + 0.5)
    knots = torch.cat([quantiles, even], 1).sort(1).values
    reach = (FAR_Z - LAST_Z) / (z[TAIL_KNOTS] - z[0])
    first = (
        first - reach * (quantiles[:, TAIL_KNOTS, None] - first) - SLIVER * first.abs() - SLIVER**2
    )
    last = (
        last
        + reach * (last - quantiles[:, -1 - TAIL_KNOTS, None])
        + SLIVER * last.abs()
        + SLIVER**2
    )
    margin = column.whole / 2
    low = -math.inf if column.low is None else column.low - margin
    high = math.inf if column.high is None else column.high + margin
    z = _smoothed(knots, interpolated(knots, values, shares)[0], effective)
    z = pad(pad(z, (1, 0), value=-FAR_Z), (0, 1), value=FAR_Z)
    return torch.cat([first, knots, last], 1).clamp(low, high), z


def _smoothed(knots: Tensor, shares: Tensor, effective: Tensor) -> Tensor:
    """Φ⁻¹(shares), made as straight as it can be within their standard errors."""
    z = ndtri(shares).clamp(-LAST_Z, LAST_Z).cummax(1).values
    error = (ndtr(z) * ndtr(-z) / effective).sqrt() * (z.square() / 2).exp() * math.sqrt(math.tau)
    low, high = (z - error).cummax(1).values, (z + error).flip(1).cummin(1).values.flip(1)
    between = knots.diff()[:, :-1] / (knots[:, 2:] - knots[:, :-2]).clamp(min=TINY)
    for _ in range(SMOOTHINGS):
        z[:, 1:-1] = (z[:, 1:-1] + torch.lerp(z[:, :-2], z[:, 2:], between)) / 2
        z = z.clamp(low, high)
    return z
