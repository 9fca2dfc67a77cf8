"""Taming the skew and the heavy tails of raw columns."""

import math
from itertools import product

import torch
from torch import Tensor

from flowzoo import Layer, Shape
from flowzoo_plugins.numerics.elementary import asinh, sinh

QUANTILES = (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999)
STRAIGHT = 256.0
SCALES = tuple(2.0**power for power in range(-4, 5))


class Asinh(Layer):
    """y = asinh((x − center) / scale), standardized, with both fitted to make y nearly normal.

    Far from the center this is a logarithm, and near it a line. Beyond 10,000 scales it goes on
    in a line again, or a far draw from a heavy-tailed prior would overflow on its way back.

    Args:
        shape, context: the shape of a row, and how many values condition it.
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
        centers = x.quantile(x.new_tensor(QUANTILES), dim=0)
        straight = _candidate(x, centers[len(centers) // 2], STRAIGHT)
        best = straight | {"fit": straight["fit"] + 3 / len(x)}  # a bend must be worth it
        for center, scale in product(centers, SCALES):
            other = _candidate(x, center, scale)
            better = other["fit"] > best["fit"]
            best = {name: torch.where(better, other[name], best[name]) for name in best}
        # Bending each column on its own can spoil a tight linear relation between them.
        fits = []
        for choice in (best, straight):
            self.load_state_dict({name: choice[name] for name in self.state_dict()})
            fits.append(self._joint_fit(x, context))
        if not fits[1] > fits[0]:
            self.load_state_dict({name: best[name] for name in self.state_dict()})

    def _joint_fit(self, x: Tensor, context: Tensor | None) -> Tensor:
        """The log-likelihood of x, up to a constant, if y and the context are jointly normal."""
        y, log_det = self(x)
        both = y.flatten(1) if context is None else torch.cat([y.flatten(1), context], 1)
        covariance = torch.atleast_2d(both.T.double().cov())
        covariance.diagonal().add_(1e-9 + (both.shape[1] / len(both)) ** 4)
        return log_det.mean() - covariance.slogdet()[1] / 2

    def _log_det(self, log_slope: Tensor) -> Tensor:
        return log_slope.flatten(1).sum(1) - (self.scale * self.std).log().sum()

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y, log_slope = asinh((x - self.center) / self.scale)
        return (y - self.mean) / self.std, self._log_det(log_slope)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        u, log_slope = sinh(y * self.std + self.mean)
        return u * self.scale + self.center, -self._log_det(-log_slope)


def _candidate(x: Tensor, center: Tensor, scale: float) -> dict[str, Tensor]:
    """The buffers for one center and scale, and as `fit` the log-likelihood of x if y is normal."""
    y, log_slope = asinh((x - center) / scale)
    mean = y.mean(0)
    std = (y - mean).square().mean(0).sqrt().clamp(min=1e-6)
    fit = log_slope.mean(0) - math.log(scale) - std.log()
    return {
        "center": center,
        "scale": torch.full_like(std, scale),
        "mean": mean,
        "std": std,
        "fit": fit,
    }
