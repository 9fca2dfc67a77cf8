"""Fixed shifts and scalings that are fitted to the data before training."""

import math

import torch
from torch import Tensor

from flowzoo import Layer, Shape

LEAST_SCALE = 1e-6


class _Rescale(Layer):
    """y = (x − center) / scale, for each value."""

    center: Tensor
    scale: Tensor

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, context)
        self.register_buffer("center", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return (x - self.center) / self.scale, -self.scale.log().sum().expand(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return y * self.scale + self.center, self.scale.log().sum().expand(len(y))


class Standardize(_Rescale):
    """Centre each value on its median, and divide by its mean absolute deviation.

    y = (x − median) / mean |x − median|, both taken from the training data.

    Args:
        shape, context: the shape of a row, and how many values condition it.
    """

    sample_rows = 16384

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        self.center.copy_(x.median(0).values)
        self.scale.copy_((x - self.center).abs().mean(0).clamp(min=LEAST_SCALE))


class UnitBall(_Rescale):
    """Divide by twice the largest norm of a training row, as the published UNF does.

    y = x / (2 max ‖x‖). Shah, Deshpande and Goyal (2022), arXiv 2106.10535.

    Args:
        shape, context: the shape of a row, and how many values condition it.
    """

    sample_rows = math.inf

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        self.scale.fill_(2 * x.flatten(1).norm(dim=1).max())
