"""Reordering the coordinates."""

from typing import Literal

import torch
from torch import Tensor

from flowzoo import Layer, Shape


class Permute(Layer):
    """The values of a row in reverse order, or in a random order that the model file keeps.

    yᵢ = xⱼ with j = order[i], and log-determinant 0.

    Args:
        shape, context: the shape of a row, and how many values condition it.
        order: "reverse" or "random".
    """

    order: Tensor
    sample_rows = 0

    def __init__(
        self, shape: Shape, context: int = 0, order: Literal["reverse", "random"] = "reverse"
    ) -> None:
        super().__init__(shape, context)
        n = self.features
        index = torch.randperm(n) if order == "random" else torch.arange(n).flip(0)
        self.register_buffer("order", index)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return x.flatten(1)[:, self.order].reshape(x.shape), x.new_zeros(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return y.flatten(1)[:, self.order.argsort()].reshape(y.shape), y.new_zeros(len(y))
