"""The diagonal scaling that ends NICE."""

import torch
from torch import Tensor, nn

from flowzoo import Layer, Positive, Shape


class Scale(Layer):
    """y = exp(s) ⊙ x, with log-determinant Σ sᵢ. The sorted exp(−s) are the model's spectrum.

    s is `rate` times the stored parameter, so that under Adam it learns that much faster.
    """

    sample_rows = 0

    def __init__(self, shape: Shape, context: int = 0, rate: Positive = 1.0) -> None:
        super().__init__(shape, context)
        self.rate = rate
        self.raw = nn.Parameter(torch.zeros(shape))

    def spectrum(self) -> Tensor:
        return (-self.rate * self.raw).exp().flatten().sort(descending=True).values

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        s = self.rate * self.raw
        return x * s.exp(), s.sum().expand(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        s = -self.rate * self.raw
        return y * s.exp(), s.sum().expand(len(y))
