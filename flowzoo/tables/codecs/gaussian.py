"""A Gaussian over encoded rows, which draws the values that a row lacks given those it has."""

import math

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from flowzoo.flow.precision import KeepsPrecision

ROWS = 8192
ROUNDS = 10
MOST_GAPS = 48


class Gaussian(KeepsPrecision):
    mean: Tensor
    spread: Tensor
    precision: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(features, dtype=torch.float64))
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
            self.spread.copy_(covariance.diagonal().sqrt())
            self.precision.copy_(torch.cholesky_inverse(torch.linalg.cholesky(covariance)))

    def fill(self, x: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
        """x with each NaN drawn by way of standard `normal` values, and the draws' log-density."""
        gaps = x.isnan()
        counts, log_density = gaps.sum(1), x.new_zeros(len(x))
        (some,) = ((counts > 0) & (counts <= MOST_GAPS)).nonzero(as_tuple=True)
        if len(some):
            most = int(counts[some].max())
            parts = [
                self._fill(x[rows], normal[rows], most) for rows in some.split(2**22 // most**2)
            ]
            filled, log_density[some] = (torch.cat(part) for part in zip(*parts, strict=True))
            x = x.index_copy(0, some, filled)
        # Conditioning costs the cube of a row's gaps, so a row with very many draws each alone.
        gaps = gaps & (counts > MOST_GAPS)[:, None]
        each = -self.spread.log() - (normal.square() + math.log(math.tau)) / 2
        return torch.where(gaps, self.mean + self.spread * normal, x), log_density + (
            each * gaps
        ).sum(1)

    def _fill(self, x: Tensor, normal: Tensor, most: int) -> tuple[Tensor, Tensor]:
        # Each row's gaps come first among its `most` places, and the others get the identity.
        gaps = x.isnan()
        places = gaps.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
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
