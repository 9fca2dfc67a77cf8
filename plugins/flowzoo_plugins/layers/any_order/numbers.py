"""The distribution of a cell's number, on its standardized scale."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.special import ndtri

from flowzoo import UNLIKELY, Stretch, find_root, with_gradients

Curve = Callable[[Tensor], tuple[Tensor, Tensor]]
FAR_SCALE, REACH = 5.0, 1e7  # asinh(t / FAR_SCALE) is standard normal in the wide part
NARROW, SURE = 2e-3, 40.0
LEAST_MASS, TINY = 1e-30, 1e-300
LOG_ROOT_TAU = math.log(math.tau) / 2


def _between(start: Tensor, end: Tensor) -> Tensor:
    """σ(end) − σ(start), without the loss of digits in either tail."""
    return end.sigmoid() * (-start).sigmoid() * -(start - end).clamp(max=0).expm1()


def normal_value(lower: Tensor, upper: Tensor) -> Tensor:
    """Φ⁻¹(lower), where `upper` is 1 − lower with its own digits.

    Args:
        lower, upper: the probabilities below and above a value.
    """
    z = ndtri(lower.minimum(upper).clamp(min=TINY))
    return z.where(lower < upper, -z)


def log_normal(z: Tensor) -> Tensor:
    """log φ(z).

    Args:
        z: any values.
    """
    return -z.square() / 2 - LOG_ROOT_TAU


def _wide(t: Tensor) -> Tensor:
    return (t.clamp(-REACH, REACH) / FAR_SCALE).asinh()


def _usable(allowed: Stretch) -> Tensor:
    """Both ends, within reach. Rules that leave no room are set aside."""
    start, end = (side.clamp(-REACH, REACH) for side in allowed)
    return torch.stack([start.where(end > start, -REACH), end.where(end > start, REACH)])


def training_log_prob(
    curve: Curve, allowed: Stretch, cell: Stretch, noise: Tensor, dtype: torch.dtype
) -> Tensor:
    """The logarithm of `Numbers.probability`, as far as float32 gives it, in one call of the map.

    A cell too narrow for a difference of CDFs takes the density at a random point in it.

    Args:
        curve, allowed: as in `Numbers`.
        cell: the stretch of each value, which is a point for a continuous one.
        noise: uniform values.
        dtype: to compute in.
    """
    width = cell.end - cell.start
    narrow = width < NARROW
    points = torch.stack([cell.start + noise * width * narrow, cell.end])
    ends = _usable(allowed)
    y, log_slope = curve(torch.cat([points.clamp(*ends), ends]).to(dtype))
    y = y.clamp(-SURE, SURE)
    mass, whole = _between(y[::2], y[1::2])
    width = width.where(width > 0, 1).to(dtype)
    density = y[0].sigmoid() * (-y[0]).sigmoid() * log_slope[0].exp()
    probability = torch.where(narrow, density, mass / width) / (whole + UNLIKELY**2)
    return (probability + UNLIKELY / (2 * FAR_SCALE)).log() + width.log()


class Numbers:
    """The CDF σ(f(t)), cut to the allowed stretch, mixed with a heavy-tailed part of weight 1e-8.

    Everything is (rows, columns) in float64.

    Args:
        curve: f and log f′, for values with any leading axis.
        allowed: the stretch of t.
    """

    def __init__(self, curve: Curve, allowed: Stretch) -> None:
        self.curve = curve
        ends = _usable(allowed)
        # Copies, since a compiled loop takes no views of one tensor.
        self.start, self.end, self.first, self.last = map(torch.clone, (*ends, *curve(ends)[0]))
        mass = _between(self.first, self.last)
        self.share = (1 - UNLIKELY) / mass.clamp(min=LEAST_MASS)
        # What the map cannot put in the stretch goes to the wide part too.
        self.far = UNLIKELY + (1 - UNLIKELY) * (1 - mass.detach() / LEAST_MASS).clamp(min=0)

    def _at(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """f at the nearest allowed point, and the density of t."""
        inside = t.clamp(self.start, self.end)
        y, log_slope = self.curve(inside)
        near = self.share * y.sigmoid() * (-y).sigmoid() * log_slope.exp() * (t == inside)
        wide = _wide(t)
        wide = log_normal(wide).exp() / (FAR_SCALE * wide.cosh())
        return y, near + self.far * wide

    def _tails(self, t: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        wide = _wide(t)
        lower = self.share * _between(self.first, y) + self.far * _normal_cdf(wide)
        return lower, self.share * _between(y, self.last) + self.far * _normal_cdf(-wide)

    def below(self, t: Tensor) -> Tensor:
        """The CDF."""
        y = self.curve(t.clamp(self.start, self.end))[0]
        return self.share * _between(self.first, y) + self.far * _normal_cdf(_wide(t))

    def probability(self, cell: Stretch, counted: Tensor) -> tuple[Tensor, Tensor]:
        """Of each cell that is `counted`, and else the density at its start; and f there."""
        (y, density), y_end = self._at(cell.start), self._at(cell.end)[0]
        start, end = map(_wide, cell)
        wide = _normal_cdf((-start).minimum(end)) - _normal_cdf((-end).minimum(start))
        mass = self.share * _between(y, y_end) + self.far * wide
        return mass.where(counted, density).clamp(min=TINY), y

    def to_normal(self, cell: Stretch, counted: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """z, and the logarithm of its slope: by the noise if a cell is `counted`, and else by t."""
        probability, y = self.probability(cell, counted)
        (lower, upper), passed = self._tails(cell.start, y), probability * noise * counted
        return self._continued(
            cell.start, normal_value(lower + passed, upper - passed), probability
        )

    def _continued(self, t: Tensor, z: Tensor, density: Tensor) -> tuple[Tensor, Tensor]:
        """Beyond `REACH`, where probabilities would underflow, z goes on in a line."""
        beyond = t - t.clamp(-REACH, REACH)
        log_slope = (density.log() - log_normal(z)).where(beyond == 0, -math.log(REACH))
        return z + beyond / REACH, log_slope

    def _forward(self, t: Tensor) -> tuple[Tensor, Tensor]:
        y, density = self._at(t)
        return self._continued(t, normal_value(*self._tails(t, y)), density)

    def position(self, z: Tensor) -> Tensor:
        """The t at which the CDF is Φ(z)."""
        with torch.no_grad():
            t = find_root(self._forward, z, torch.zeros_like(z).clamp(self.start, self.end))
        return with_gradients(self._forward, t, z)[0] if torch.is_grad_enabled() else t

    def noise(self, cell: Stretch, z: Tensor) -> Tensor:
        """Where in its cell's probability each z lies."""
        probability, y = self.probability(cell, torch.ones_like(z, dtype=torch.bool))
        lower, upper = self._tails(cell.start, y)
        return torch.where(z < 0, _normal_cdf(z) - lower, upper - _normal_cdf(-z)) / probability


def _normal_cdf(z: Tensor) -> Tensor:
    """Φ(z), with all its digits far below zero."""
    return torch.special.erfc(z * -math.sqrt(0.5)) / 2
