"""The rational-quadratic spline of Durkan et al. (2019), arXiv 1906.04032."""

from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from flowzoo import ALL, Map, Positive, Range
from flowzoo_plugins.maps.affine import THOUSANDFOLD, bounded, rows_last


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
        divisor = s.addcmul(self.first + self.last - 2 * s, mixed)
        share = (s * square).addcmul(self.first, mixed) / divisor
        slope = (self.last * square).addcmul(s, mixed, value=2).addcmul(self.first, rest * rest)
        return share, (slope * (s / divisor).square()).log()


class Spline(Map):
    """`bins` pieces on ±`reach`, each a ratio of two quadratics, and the identity beyond.

    In a bin of mean slope s and end slopes d₀ and d₁, at the share t of its width,

        share of its height = (s t² + d₀ t (1 − t)) / (s + (d₀ + d₁ − 2s) t (1 − t)).

    The parameters are the logarithms of the widths, the heights and the inner knots' slopes. No
    bin is a thousand times as large as another, and zero parameters give the identity.
    """

    sums: Tensor

    def __init__(
        self, features: int, bins: Annotated[int, Range(2, 512)] = 8, reach: Positive = 5.0
    ) -> None:
        super().__init__(features)
        self.bins, self.reach, self.params = bins, reach, 3 * bins - 1
        # A product with this matrix is a cumulative sum, and several times faster on a CPU.
        self.register_buffer("sums", torch.ones(bins, bins).tril(-1), persistent=False)

    def _bin(self, params: Tensor, value: Tensor, axis: int) -> _Bin:
        """The bins that hold `value`, (n,), on the axis of x (0) or y (1), from (params, n)."""
        sides, slopes = params.split([2 * self.bins, self.bins - 1])
        sides = bounded(sides, THOUSANDFOLD / 2).unflatten(0, (2, -1)).softmax(1)
        starts = self.sums @ sides
        share = value.detach() / (2 * self.reach) + 0.5
        k = (
            (share - starts[axis, 1:].detach())
            .sign_()
            .relu_()
            .sum(0)
            .long()
            .clamp_(0, self.bins - 1)
        )
        both = k.expand(2, 1, -1)
        left, bottom = (2 * self.reach * starts.gather(1, both)[:, 0] - self.reach).unbind()
        width, height = (2 * self.reach * sides.gather(1, both)[:, 0]).unbind()
        knots = torch.stack([k - 1, k])
        inner = knots.clamp(0, self.bins - 2)
        first, last = (bounded(slopes.gather(0, inner), THOUSANDFOLD) * (inner == knots)).exp()
        return _Bin(left, bottom, width, height, first, last)

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        x, params = rows_last(x, params)
        inside = x.clamp(-self.reach, self.reach)
        piece = self._bin(params.flatten(1), inside.flatten(), 0)
        share, log_slope = piece.at((inside.flatten() - piece.left) / piece.width)
        y = piece.bottom.addcmul(piece.height, share).view_as(x) + (x - inside)
        return y.T, (log_slope.view_as(x) * (x == inside)).T

    def inverse(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        y, params = rows_last(y, params)
        inside = y.clamp(-self.reach, self.reach)
        piece = self._bin(params.flatten(1), inside.flatten(), 1)
        s, share = piece.height / piece.width, (inside.flatten() - piece.bottom) / piece.height
        # The odds q = t / (1 − t) solve s (1 − share) q² + b q − s · share = 0. Of the two ways to
        # write that root, take the one that adds terms of one sign.
        rest = 1 - share
        b = (piece.first * rest).addcmul(piece.last, share, value=-1)
        root = (b * b + (4 * s * s * share * rest).relu()).sqrt()
        rising = b >= 0
        above = torch.where(rising, 2 * s * share, root - b)
        t = above / (above + torch.where(rising, root + b, 2 * s * rest))
        x = piece.left.addcmul(piece.width, t).view_as(y) + (y - inside)
        return x.T, -(piece.at(t)[1].view_as(y) * (y == inside)).T
