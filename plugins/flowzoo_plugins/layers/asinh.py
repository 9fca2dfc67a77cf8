"""Taming the skew and the heavy tails of raw columns."""

import math

import torch
from torch import Tensor

from flowzoo import Layer, Shape

REACH = 1e4
QUANTILES = (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999)
SCALES = tuple(2.0**power for power in range(-4, 5))


class Asinh(Layer):
    """y = asinh((x − center) / scale), standardized, with both fitted to make y nearly normal.

    Far from the center this is a logarithm, and near it a line. Beyond 10,000 scales it goes on
    in a line again, or a far draw from a heavy-tailed prior would overflow on its way back.
    """

    center: Tensor
    scale: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, context)
        for name, start in {"center": 0.0, "scale": 4.0, "mean": 0.0, "std": 0.25}.items():
            self.register_buffer(name, torch.full(shape, start))

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        best = torch.full(self.shape, -math.inf, dtype=x.dtype, device=x.device)
        for center in x.quantile(x.new_tensor(QUANTILES), dim=0):
            for scale in SCALES:
                y, log_slope = _asinh((x - center) / scale)
                mean = y.mean(0)
                std = (y - mean).square().mean(0).sqrt().clamp(min=1e-6)
                # The log-likelihood of x if y is normal.
                fit = log_slope.mean(0) - math.log(scale) - std.log()
                found = {"center": center, "scale": scale, "mean": mean, "std": std}
                for name, value in found.items():
                    getattr(self, name).copy_(torch.where(fit > best, value, getattr(self, name)))
                best = best.fmax(fit)

    def _log_det(self, log_slope: Tensor) -> Tensor:
        return log_slope.flatten(1).sum(1) - (self.scale * self.std).log().sum()

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y, log_slope = _asinh((x - self.center) / self.scale)
        return (y - self.mean) / self.std, self._log_det(log_slope)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y = y * self.std + self.mean
        inside = y.clamp(-math.asinh(REACH), math.asinh(REACH))
        slope = inside.cosh()
        u = inside.sinh() + (y - inside) * slope
        return u * self.scale + self.center, -self._log_det(-slope.log())


def _asinh(u: Tensor) -> tuple[Tensor, Tensor]:
    """The value and the log-slope, from logarithms: torch's own asinh is not vectorized."""
    inside = u.clamp(-REACH, REACH)
    sign = torch.ones_like(u).copysign(u.detach())
    square = inside * inside
    root = (1 + square).sqrt()
    y = sign * (inside * sign + square / (1 + root)).log1p()
    return y + (u - inside) / root, -root.log()
