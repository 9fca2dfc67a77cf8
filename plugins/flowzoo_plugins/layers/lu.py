"""Learned invertible matrices, kept as LU factors."""

import torch
from torch import Tensor, nn

from flowzoo import Layer, Shape


class _LU(Layer):
    """y = L U x along an axis of `size` values, with log |det| = Σ log Uᵢᵢ at each place.

    L has ones on its diagonal. One matrix stores both factors, and both start as the identity.
    """

    sample_rows = 0

    def __init__(self, shape: Shape, size: int) -> None:
        super().__init__(shape)
        self.size, self.places = size, self.features // size
        self.factors = nn.Parameter(torch.zeros(size, size))

    def _parts(self) -> tuple[Tensor, Tensor, Tensor]:
        logs = self.factors.diagonal()
        # Scaled so that steps of one size in every entry move y by about that size.
        scaled = self.factors * min(1, 4 * self.size**-0.5)
        lower = scaled.tril(-1) + torch.eye(self.size, dtype=logs.dtype, device=logs.device)
        return lower, scaled.triu(1) + logs.exp().diag(), self.places * logs.sum()

    def _times(self, matrix: Tensor, x: Tensor) -> Tensor:
        if self.places == 1:
            return (x.flatten(1) @ matrix.T).view(x.shape)
        return torch.bmm(matrix.expand(len(x), -1, -1), x.flatten(2)).view(x.shape)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        lower, upper, log_det = self._parts()
        return self._times(lower @ upper, x), log_det.expand(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        lower, upper, log_det = self._parts()
        matrix = torch.eye(self.size, dtype=y.dtype, device=y.device)
        matrix = torch.linalg.solve_triangular(lower, matrix, upper=False)
        matrix = torch.linalg.solve_triangular(upper, matrix, upper=True)
        return self._times(matrix, y), -log_det.expand(len(y))


class LULinear(_LU):
    """A learned invertible matrix on all the values of a row.

    y = L U x, with log-determinant Σ log Uᵢᵢ. It starts as the identity.
    Kingma and Dhariwal (2018), arXiv 1807.03039.

    Args:
        shape, context: the shape of a row, and how many values condition it.
    """

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, torch.Size(shape).numel())


class Conv1x1(_LU):
    """A learned invertible matrix on the channels, the same at each pixel.

    y = L U x at each pixel, which adds Σ log Uᵢᵢ to the log-determinant. It starts as the identity.
    Kingma and Dhariwal (2018), arXiv 1807.03039.

    Args:
        shape, context: the shape of a row, and how many values condition it.
    """

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, shape[0])
