"""The learned, approximate whitening of NICE."""

import torch
from torch import Tensor, nn

from flowzoo import Layer, Shape


class Triangular(Layer):
    """y = L x + b with L lower triangular, and log-determinant Σ log Lᵢᵢ.

    It starts as the identity. After a `cholesky` layer the two together are one triangular map,
    which starts at the best whitening and goes on learning with the rest of the flow.

    Dinh, Krueger and Bengio (2014), arXiv 1410.8516, appendix B.

    Args:
        shape, context: the shape of a row, and how many values condition it.
    """

    sample_rows = 0

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, context)
        self.below = nn.Parameter(torch.zeros(self.features, self.features))
        self.log_diagonal = nn.Parameter(torch.zeros(self.features))
        self.bias = nn.Parameter(torch.zeros(self.features))

    def _matrix(self) -> Tensor:
        # Scaled so that steps of one size in every entry move y by about that size.
        return self.below.tril(-1) * self.features**-0.5 + self.log_diagonal.exp().diag()

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y = x.flatten(1) @ self._matrix().T + self.bias
        return y.reshape(x.shape), self.log_diagonal.sum().expand(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        rows = y.flatten(1) - self.bias
        x = torch.linalg.solve_triangular(self._matrix().T, rows, upper=True, left=False)
        return x.reshape(y.shape), -self.log_diagonal.sum().expand(len(y))
