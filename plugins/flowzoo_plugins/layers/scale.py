"""The diagonal scaling that ends NICE."""

import torch
from torch import Tensor, nn

from flowzoo import Layer, Positive, Shape


class Scale(Layer):
    """y = exp(s) ⊙ x, with log-determinant Σ sᵢ. The sorted exp(−s) are the model's spectrum.

    Dinh, Krueger and Bengio (2014), arXiv 1410.8516.

    Args:
        shape, context: the shape of a row, and how many values condition it.
        rate: s is this times the stored parameter, so under Adam it learns that much faster.

    Example:
        >>> layer = Scale((2,)).requires_grad_(False)
        >>> layer.raw += torch.tensor([2.0, 3.0]).log()
        >>> y, log_det = layer(torch.ones(1, 2))
        >>> y, log_det.exp()
        (tensor([[2., 3.]]), tensor([6.]))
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
