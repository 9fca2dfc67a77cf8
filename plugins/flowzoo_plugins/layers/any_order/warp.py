"""A fixed warp that evens out each column's own peaks and gaps."""

import torch
from torch import Tensor

from flowzoo import KeepsPrecision, coarse

PIECES, ROWS_IN_A_PIECE = 64, 200
STRENGTH, NARROWEST = 0.8, 0.004
UNFITTED_END = 3.0


class Warp(KeepsPrecision):
    """A piecewise-linear function that takes quantiles most of the way to a normal's.

    So the map need only learn how a column depends on others. Beyond the knots its slope is one.

    Args:
        columns: how many there are.
    """

    x: Tensor
    y: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        knots = torch.linspace(-UNFITTED_END, UNFITTED_END, PIECES + 1, dtype=torch.float64)
        self.register_buffer("x", knots.repeat(columns, 1))
        self.register_buffer("y", knots.repeat(columns, 1))

    def initialize(self, t: Tensor) -> None:
        """Fit to standardized values, (rows, columns), skipping NaN."""
        for column, values in enumerate(t.T):
            values = values[values.isfinite()]
            pieces = min(len(values) // ROWS_IN_A_PIECE, PIECES)
            if pieces < 4:
                continue
            counts = torch.arange(PIECES + 1).to(t)
            shares = (counts[: pieces + 1] + 0.2) / (pieces + 0.4)
            x = coarse(values.quantile(shares), t.new_tensor(0.1))
            x = (x - NARROWEST * counts[: pieces + 1]).cummax(0).values + NARROWEST * counts[
                : pieces + 1
            ]
            y = torch.lerp(x, torch.special.ndtri(shares), STRENGTH)
            spare = counts[1 : PIECES - pieces + 1]
            self.x[column], self.y[column] = (
                torch.cat([side, side[-1] + spare]) for side in (x, y)
            )

    def forward(self, t: Tensor, at: slice | Tensor) -> tuple[Tensor, Tensor]:
        """The warped values, (..., columns), and the log-slopes."""
        return _interpolated(t, self.x[at], self.y[at])

    def inverse(self, t: Tensor, at: slice | Tensor) -> Tensor:
        return _interpolated(t, self.y[at], self.x[at])[0]


def _interpolated(t: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    flat = t.flatten(0, -2).T.contiguous()
    piece = torch.searchsorted(x, flat.detach())
    one = x.new_ones(len(x), 1)
    slope = torch.cat([one, y.diff() / x.diff(), one], 1).gather(1, piece)
    knot = (piece - 1).clamp(min=0)
    warped = y.gather(1, knot) + slope * (flat - x.gather(1, knot))
    return warped.T.reshape(t.shape), slope.log().T.reshape(t.shape)
