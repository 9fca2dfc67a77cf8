"""A Gaussian over encoded rows, which draws the values that a row lacks given those it has."""

import math

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from flowzoo.flow.precision import KeepsPrecision

ROWS = 8192
ROUNDS = 10


class Gaussian(KeepsPrecision):
    mean: Tensor
    precision: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features, dtype=torch.float64))
        self.register_buffer("precision", torch.eye(features, dtype=torch.float64))

    def initialize(self, x: Tensor) -> None:
        """Fit to rows with NaN in them, by filling those in and fitting again in turn."""
        x = x[:ROWS].clamp(-30, 30)  # x is standardized, and an outlier must not set the spread
        generator = torch.Generator().manual_seed(0)
        for _ in range(ROUNDS if x.isnan().any() else 1):
            normal = torch.randn(x.shape, dtype=x.dtype, generator=generator).to(x.device)
            filled = self.fill(x, normal)[0]
            covariance = torch.atleast_2d(filled.T.cov())
            covariance.diagonal().mul_(1 + (x.shape[1] / len(x)) ** 2).add_(1e-9)
            self.mean.copy_(filled.mean(0))
            self.precision.copy_(torch.cholesky_inverse(torch.linalg.cholesky(covariance)))

    def fill(self, x: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
        """x with each NaN drawn by way of standard `normal` values, and the draws' log-density."""
        log_density = x.new_zeros(len(x))
        (some,) = x.isnan().any(1).nonzero(as_tuple=True)
        if not len(some):
            return x, log_density
        most = int(x.isnan().sum(1).max())
        for rows in some.split(max(1, (1 << 22) // most**2)):
            filled, log_density[rows] = self._fill(x[rows], normal[rows], most)
            x = x.index_copy(0, rows, filled)
        return x, log_density

    def _fill(self, x: Tensor, normal: Tensor, most: int) -> tuple[Tensor, Tensor]:
        # Each row's gaps come first among its `most` places, and the others get the identity.
        gaps = x.isnan()
        places = gaps.byte().topk(most).indices
        real = gaps.gather(1, places)
        block = self.precision[places[:, :, None], places[:, None, :]]
        block = block * (real[:, :, None] & real[:, None, :]) + (~real).double().diag_embed()
        root = torch.linalg.cholesky(block)
        pull = ((x - self.mean).masked_fill(gaps, 0) @ self.precision).gather(1, places) * real
        normal = normal.gather(1, places) * real
        shifted = normal[..., None] - solve_triangular(root, pull[..., None], upper=False)
        drawn = solve_triangular(root.mT, shifted, upper=True)[..., 0] + self.mean[places]
        each = root.diagonal(dim1=1, dim2=2).log() - (normal.square() + math.log(math.tau)) / 2
        return torch.where(gaps, x.scatter(1, places, drawn), x), (each * real).sum(1)
