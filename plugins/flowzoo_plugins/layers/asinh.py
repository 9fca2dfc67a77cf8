"""Taming the skew and the heavy tails of raw columns."""

from itertools import product

import torch
from torch import Tensor

from flowzoo import Layer, Shape, choose_bend, coarse
from flowzoo_plugins.numerics.elementary import asinh, sinh

QUANTILES = (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999)
STRAIGHT, LEAST_STD = 256.0, 1e-6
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
        centers = coarse(centers, torch.ones_like(centers))  # or each would be a row's own value
        pairs = [(centers[len(centers) // 2], STRAIGHT), *product(centers, SCALES)]
        options = [{"center": c, "scale": torch.full_like(c, scale)} for c, scale in pairs]

        def bend(option: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            y, log_slope = asinh((x - option["center"]) / option["scale"])
            return y, log_slope - option["scale"].log()

        chosen = choose_bend(options, bend, context)
        y = bend(chosen)[0]
        std = y.std(0, correction=0).clamp(min=LEAST_STD)
        self.load_state_dict(chosen | {"mean": y.mean(0), "std": std})

    def _log_det(self, log_slope: Tensor) -> Tensor:
        return log_slope.flatten(1).sum(1) - (self.scale * self.std).log().sum()

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y, log_slope = asinh((x - self.center) / self.scale)
        return (y - self.mean) / self.std, self._log_det(log_slope)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        u, log_slope = sinh(y * self.std + self.mean)
        return u * self.scale + self.center, -self._log_det(-log_slope)
