"""The bounds of a log-density's variables, and the map that opens them."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError

Bounds = Sequence[tuple[float | None, float | None]]


class Box:
    """x is u without bounds, bound ± exp(u) with one, and low + (high − low) Φ(u) with two.

    So a standard normal u is uniform between two bounds.

    Attributes:
        low, high: (features,), infinite at an open end.
        closed, half_open: which variables have two bounds, and which have one.
    """

    def __init__(self, bounds: Bounds | None, features: int) -> None:
        try:
            ends = [
                (
                    -math.inf if low is None else float(low),
                    math.inf if high is None else float(high),
                )
                for low, high in ([(None, None)] * features if bounds is None else bounds)
            ]
        except (TypeError, ValueError):
            ends = []
        if len(ends) != features or not all(low < high for low, high in ends):
            raise FlowzooError(
                f"bounds must be {features} pairs (low, high), with low below high and None for "
                f"an open end, not {bounds!r}."
            )
        self.features = features
        self.low, self.high = torch.tensor(ends, dtype=torch.float64).T
        self.closed = self.low.isfinite() & self.high.isfinite()
        self.half_open = self.low.isfinite() ^ self.high.isfinite()
        self._width = (self.high - self.low)[self.closed]
        self._end = self.low.where(self.low.isfinite(), self.high)[self.half_open]
        self._side = torch.where(self.low.isfinite(), 1, -1)[self.half_open]

    def rows(self, u: Tensor) -> Tensor:
        """x, in the user's units."""
        x, between = u.clone(), u[:, self.closed]
        # From the nearer bound, since Φ is coarse near 1.
        inward = self._width * torch.special.erfc(between.abs() / math.sqrt(2)) / 2
        low, high = self.low[self.closed], self.high[self.closed]
        x[:, self.closed] = torch.where(between < 0, low + inward, high - inward)
        x[:, self.half_open] = self._end + self._side * u[:, self.half_open].exp()
        return x

    def log_slope(self, u: Tensor) -> Tensor:
        """log |det ∂x/∂u|."""
        between = self._width.log() - (u[:, self.closed].square() + math.log(math.tau)) / 2
        return between.sum(1) + u[:, self.half_open].sum(1)

    def opened(self, x: Tensor) -> Tensor:
        """u, for rows in the box. One on a bound is taken a little inside."""
        u, least = x.clone(), torch.finfo(x.dtype).eps
        shares = (x - self.low)[:, self.closed] / self._width
        u[:, self.closed] = torch.special.ndtri(shares.clamp(least, 1 - least))
        distance = (x[:, self.half_open] - self._end).abs()
        u[:, self.half_open] = distance.where(distance > 0, least).log()
        return u

    def rounded(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        """x in that precision, and still strictly inside its bounds."""
        low, high = self.low.to(dtype), self.high.to(dtype)
        return x.to(dtype).clamp(low.nextafter(high), high.nextafter(low))
