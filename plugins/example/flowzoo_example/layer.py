import torch
from torch import Tensor

import flowzoo


class Leaky(flowzoo.Layer):
    """y = x above zero, and eˢ x below, with a learned s for each value."""

    def __init__(self, shape: flowzoo.Shape, context: int = 0, start: float = 0.0) -> None:
        super().__init__(shape, context)
        self.s = torch.nn.Parameter(torch.full(shape, float(start)))

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        s = self.s * (x < 0)
        return x * s.exp(), s.flatten(1).sum(1)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        s = -self.s * (y < 0)
        return y * s.exp(), s.flatten(1).sum(1)
