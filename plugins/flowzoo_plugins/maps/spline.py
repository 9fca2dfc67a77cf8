"""The rational-quadratic spline."""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from flowzoo import ALL, Map, Positive, Range
from flowzoo_plugins.numerics.bounds import THOUSANDFOLD, bounded
from flowzoo_plugins.numerics.elementary import sign_of
from flowzoo_plugins.numerics.layout import rows_last

LOG_LIMIT = THOUSANDFOLD / 2
Pair = tuple[Tensor, Tensor]


class _Bin(NamedTuple):
    """The bin of each value: its lower corner, its sides, and the slopes at its ends."""

    left: Tensor
    bottom: Tensor
    width: Tensor
    height: Tensor
    first: Tensor
    last: Tensor

    def at(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """The share of the height at the share t of the width, and the log-slope there."""
        s, rest = self.height / self.width, 1 - t
        mixed, square = t * rest, t * t
        divisor = s.addcmul((self.first + self.last).sub(s, alpha=2), mixed)
        share = (s * square).addcmul(self.first, mixed) / divisor
        slope = (self.last * square).addcmul(s, mixed, value=2).addcmul(self.first, rest * rest)
        return share, (slope * (s / divisor).square()).log()


class Spline(Map):
    """`bins` pieces on ±`reach`, each a ratio of two quadratics, and the identity beyond.

    In a bin of mean slope s and end slopes d₀ and d₁, at the share t of its width,

        share of its height = (s t² + d₀ t (1 − t)) / (s + (d₀ + d₁ − 2s) t (1 − t)).

    The parameters are the logarithms of the widths, the heights and the inner knots' slopes. No
    bin is a thousand times as large as another, and zero parameters give the identity.

    Durkan et al. (2019), arXiv 1906.04032.

    Args:
        features: the number of coordinates.
        bins: the number of pieces.
        reach: the spline maps [−reach, reach] onto itself.

    Example:
        >>> f = Spline(1, bins=8, reach=5.0)
        >>> x, params = torch.tensor([[0.5], [7.0]]), torch.randn(2, 1, f.params)
        >>> y, log_slope = f(x, params)
        >>> y[1]  # beyond the reach
        tensor([7.])
        >>> torch.allclose(f.inverse(y, params)[0], x, atol=1e-3)
        True
    """

    sums: Tensor

    def __init__(
        self, features: int, bins: Annotated[int, Range(2, 512)] = 8, reach: Positive = 5.0
    ) -> None:
        super().__init__(features)
        self.bins, self.reach, self.params = bins, reach, 3 * bins - 1
        # A product with this matrix is a cumulative sum, and several times faster on a CPU.
        self.register_buffer("sums", torch.ones(bins - 1, bins).tril(), persistent=False)

    def _bin(self, params: Tensor, value: Tensor, axis: int) -> tuple[_Bin, Tensor]:
        """The bins that hold `value` on the axis of x (0) or y (1), and its share of that side.

        Here the square of the spline is the unit square.
        """
        raw, slopes = params.flatten(1).split([2 * self.bins, self.bins - 1])
        place = value.flatten() / (2 * self.reach) + 0.5
        sides = bounded(raw, LOG_LIMIT).unflatten(0, (2, -1)).softmax(1)  # (2, bins, values)
        # 1 for each inner knot below the value, and 0 for the others. Their sum is the bin.
        passed = (place.detach() - self.sums @ sides[axis].detach()).sign_().relu_()
        k = passed.sum(0, keepdim=True).long().clamp_(0, self.bins - 1)
        corner = (sides[:, :-1] * passed).sum(1).unbind()
        size = sides.gather(1, k.expand(2, 1, -1)).squeeze(1).unbind()
        # The slope at the two outer knots is one.
        knots = torch.cat([k - 1, k])
        inner = knots.clamp(0, self.bins - 2)
        ends = (bounded(slopes.gather(0, inner), THOUSANDFOLD) * (inner == knots)).exp().unbind()
        return _Bin(*corner, *size, *ends), (place - corner[axis]) / size[axis]

    def _whole(self, x: Tensor, inside: Tensor, place: Tensor, log_slope: Tensor) -> Pair:
        beyond = x - inside
        y = (beyond - self.reach).add(place.view_as(x), alpha=2 * self.reach)
        return y.T, (log_slope.view_as(x) * (beyond == 0)).T

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> Pair:
        x, params = rows_last(x, params)
        inside = x.clamp(-self.reach, self.reach)
        piece, t = self._bin(params, inside, 0)
        share, log_slope = piece.at(t)
        return self._whole(x, inside, piece.bottom.addcmul(piece.height, share), log_slope)

    def inverse(self, y: Tensor, params: Tensor, at: slice = ALL) -> Pair:
        y, params = rows_last(y, params)
        inside = y.clamp(-self.reach, self.reach)
        piece, share = self._bin(params, inside, 1)
        # The odds q = t / (1 − t) solve s (1 − share) q² + b q − s · share = 0. Of the two ways to
        # write that root, take the one that adds terms of one sign.
        rest, twice = 1 - share, 2 * piece.height / piece.width
        b = (piece.first * rest).addcmul(piece.last, share, value=-1)
        up, down, sign = twice * share, twice * rest, sign_of(b)
        sum_ = (up * down).relu().addcmul(b, b).sqrt().addcmul(b, sign)
        above, below = sum_.lerp(up, sign.relu()), down.lerp(sum_, sign.relu())
        t = above / (above + below)
        return self._whole(y, inside, piece.left.addcmul(piece.width, t), -piece.at(t)[1])
