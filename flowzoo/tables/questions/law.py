"""One column's distribution in each of some rows, with all that follows from its CDF."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from flowzoo.tables.codecs.forms import on_steps
from flowzoo.tables.columns import Column

VALUES_AT_ONCE = 1 << 16
# A search for quantiles tries about so many values in a round, since a round has a fixed cost.
TRIED_IN_A_ROUND, MOST_SECTIONS, RESOLUTION = 4096, 32, 1e-10
# The mean sums over nodes at these normal quantiles, which several rounds find better and better.
NODES, WIDEST_Z, ROUNDS = 32, 4.0, 4
LEAST_SHARE = 1e-7  # above what a model keeps for values that training never saw
TINY = 1e-300


def interpolated(x: Tensor, xs: Tensor, ys: Tensor) -> tuple[Tensor, Tensor]:
    """In each row, the broken line through (xs, ys) at x, and its slope. It is level outside."""
    after = torch.searchsorted(xs.contiguous(), x.contiguous()).clamp(1, xs.shape[1] - 1)
    start, end = xs.gather(1, after - 1), xs.gather(1, after)
    low, high = ys.gather(1, after - 1), ys.gather(1, after)
    share = (x - start) / (end - start).clamp(min=TINY)
    slope = ((high - low) / (end - start)).where((share >= 0) & (share <= 1), 0)
    return torch.lerp(low, high, share.clamp(0, 1)), slope


class Law:
    """Points with probabilities of their own, and the ordinary values, which a subclass gives.

    Values are (rows, n) in float64. The cell is known not to be empty.

    Args:
        column: the one described.
        points: its levels or shared values.
        chances: of the points, (rows, points).
        low, high: between which each row's ordinary values lie, (rows, 1).
    """

    cost = 1
    """How many evaluations the CDF takes for one value."""

    def __init__(
        self, column: Column, points: Tensor, chances: Tensor, low: Tensor, high: Tensor
    ) -> None:
        self.column, self.low, self.high = column, low, high
        self.step = 0.0 if column.levels else column.step if column.rounded else float(column.whole)
        self.points, order = points.sort()
        self.chances = chances[:, order]
        self.totals = pad(self.chances.cumsum(1), (1, 0))

    def ordinary_below(self, values: Tensor) -> Tensor:
        """The probability of an ordinary value that is at most each of these."""
        return torch.zeros_like(values)

    def ordinary_density(self, values: Tensor) -> Tensor:
        """Its derivative. It is asked only of a column without a step."""
        return torch.zeros_like(values)

    def _below(self, values: Tensor) -> Tensor:
        size = max(1, VALUES_AT_ONCE // (self.cost * len(values)))
        return torch.cat([self.ordinary_below(part) for part in values.split(size, 1)], 1)

    def _points_below(self, values: Tensor, inclusive: bool) -> Tensor:
        places = torch.searchsorted(self.points, values.contiguous(), right=inclusive)
        return self.totals.gather(1, places)

    def _nearest(self, values: Tensor) -> Tensor:
        return on_steps(values, self.column) if self.column.rounded else values.round() + 0.0

    def cdf(self, values: Tensor) -> Tensor:
        return (self._points_below(values, True) + self._below(values)).clamp(0, 1)

    def around(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The CDF before and after each value, or the step in which it lies."""
        if self.step:
            nearest = self._nearest(values)
            return self.cdf(nearest - self.step / 2), self.cdf(nearest + self.step / 2)
        ordinary = self._below(values)
        before, after = (self._points_below(values, inclusive) for inclusive in (False, True))
        return ordinary + before, ordinary + after

    def spread_cdf(self, values: Tensor) -> Tensor:
        """The CDF if each value's probability were spread evenly over its step."""
        if not self.step:
            return self.cdf(values)
        return torch.lerp(*self.around(values), (values - self._nearest(values)) / self.step + 0.5)

    def log_prob(self, values: Tensor) -> Tensor:
        before, after = self.around(values)
        if self.step:
            return ((after - before).clamp(min=0) / self.step).log()
        size = max(1, VALUES_AT_ONCE // (self.cost * len(values)))
        density = torch.cat([self.ordinary_density(part) for part in values.split(size, 1)], 1)
        return (after - before).where(torch.isin(values, self.points), density).log()

    def icdf(self, shares: Tensor) -> Tensor:
        """The least value at which the CDF reaches each share."""
        shares = shares.clamp(LEAST_SHARE, 1 - LEAST_SHARE)
        if self.column.levels:
            places = torch.searchsorted(self.totals[:, 1:-1].contiguous(), shares.contiguous())
            return self.points[places]
        low, high = self._bracket(shares)
        found = self._nearest(high) if self.step else high
        if not len(self.points):
            return found
        next_point = torch.searchsorted(self.points, low, right=True)
        point = self.points[next_point.clamp(max=len(self.points) - 1)]
        return point.where((low < point) & (point <= high), found)

    def _bracket(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """Two close values for each share: the CDF is short of it at one, and not at the other."""
        low, high = self.low, self.high
        if len(self.points):
            low, high = low.minimum(self.points[0]), high.maximum(self.points[-1])
        close = RESOLUTION * (high - low) + self.step / 4 + 1e-15 * (low.abs() + high.abs()) + TINY
        low, high = (low - close - self.step).expand_as(shares), high.expand_as(shares)
        sections = min(max(2, TRIED_IN_A_ROUND // (shares.numel() * self.cost)), MOST_SECTIONS)
        cuts = torch.linspace(0, 1, sections + 1, dtype=low.dtype, device=low.device)
        while (high - low > close).any():
            tried = torch.lerp(low[..., None], high[..., None], cuts)
            reached = self.cdf(tried[..., 1:-1].flatten(1)).view(*shares.shape, -1)
            short = (reached < shares[..., None]).sum(2, keepdim=True)
            low, high = tried.gather(2, short)[..., 0], tried.gather(2, short + 1)[..., 0]
        return low, high

    def mean(self) -> Tensor:
        of_points = self.chances @ self.points
        if self.column.levels:
            return of_points
        nodes = self._between_steps(torch.cat([self.low - self.step, self.high + self.step], 1))
        below = self._below(nodes)
        z = torch.linspace(-WIDEST_Z, WIDEST_Z, NODES, dtype=nodes.dtype, device=nodes.device)
        for turn in range(ROUNDS):
            shares = torch.special.ndtr(z + (z[1] - z[0]) * turn / ROUNDS)
            new = interpolated(torch.lerp(below[:, :1], below[:, -1:], shares), below, nodes)[0]
            nodes, order = torch.cat([nodes, new := self._between_steps(new)], 1).sort(1)
            below = torch.cat([below, self._below(new)], 1).gather(1, order).cummax(1).values
        of_others = ((nodes[:, 1:] + nodes[:, :-1]) / 2 * below.diff()).sum(1)
        return (of_points + of_others) / (self.totals[:, -1] + below[:, -1] - below[:, 0])

    def _between_steps(self, values: Tensor) -> Tensor:
        return self._nearest(values - self.step / 2) + self.step / 2 if self.step else values

    def centre(self) -> Tensor:
        """The likeliest level, or the median."""
        if self.column.levels:
            return self.points[self.chances.argmax(1)]
        return self.icdf(torch.full_like(self.low, 0.5))[:, 0]
