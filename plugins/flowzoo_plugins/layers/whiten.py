"""Fixed linear maps that give the training data zero mean and unit covariance."""

import torch
from torch import Tensor

from flowzoo import Layer, Shape
from flowzoo_plugins.numerics.products import product

RIDGES = tuple(10.0**power for power in range(-8, 1))  # as shares of the mean variance
CHUNK_ROWS = 8192  # copied to float64 at a time


def _covariance(centred: Tensor) -> Tensor:
    total = centred.new_zeros(centred.shape[1], centred.shape[1], dtype=torch.float64)
    for chunk in centred.split(CHUNK_ROWS):
        total.addmm_(chunk.T.double(), chunk.double())
    return total / max(len(centred), 1)


def _ridged_covariance(centred: Tensor) -> Tensor:
    """The covariance plus the multiple of the identity that suits a held-out fifth of the rows.

    Without it, few rows of many values would give directions of almost no variance.
    """
    held = len(centred) // 5
    rest, test = _covariance(centred[held:]), _covariance(centred[:held])
    variances, axes = torch.linalg.eigh(rest)
    ridges = variances.mean() * variances.new_tensor(RIDGES)
    ridged = variances.clamp(min=0) + ridges[:, None]
    loss = (ridged.log() + ((test @ axes) * axes).sum(0) / ridged).sum(1)
    covariance = torch.lerp(rest, test, held / len(centred))
    covariance.diagonal().add_(ridges[loss.argmin()])
    return covariance


class _Whiten(Layer):
    """y = W (x − mean), with WᵀW the inverse of the covariance.

    With a context, the mean is the least-squares line in it, and the covariance what that leaves.
    """

    mean: Tensor
    matrix: Tensor
    log_det: Tensor
    slopes: Tensor
    sample_rows = 100_000

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, context)
        self.register_buffer("mean", torch.zeros(self.features))
        self.register_buffer("matrix", torch.eye(self.features))
        self.register_buffer("log_det", torch.zeros(()))
        self.register_buffer("slopes", torch.zeros(context, self.features))

    def _mean(self, context: Tensor | None) -> Tensor:
        return self.mean if context is None else self.mean + context @ self.slopes

    def whitener(self, covariance: Tensor) -> Tensor:
        raise NotImplementedError

    def solve(self, y: Tensor) -> Tensor:
        return torch.linalg.solve(self.matrix.T, y, left=False)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        self.mean.copy_(x.flatten(1).mean(0))
        if context is not None:
            given = (context - context.mean(0)).double()
            ridge = torch.eye(given.shape[1]).to(given) * given.shape[1] / len(given)
            pulls = given.T @ (x.flatten(1) - self.mean).double()
            self.slopes.copy_(torch.linalg.solve(given.T @ given + ridge, pulls))
            self.mean.sub_(context.mean(0) @ self.slopes)
        self.matrix.copy_(self.whitener(_ridged_covariance(x.flatten(1) - self._mean(context))))
        self.log_det.copy_(self.matrix.double().slogdet()[1])  # of the matrix as it is stored

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y = product(x.flatten(1) - self._mean(context), self.matrix.T)
        return y.reshape(x.shape), self.log_det.expand(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x = self.solve(y.flatten(1)) + self._mean(context)
        return x.reshape(y.shape), -self.log_det.expand(len(y))


class Cholesky(_Whiten):
    """Whitening by a lower triangular matrix, which keeps the order of the coordinates.

    y = L⁻¹ (x − μ), where μ is the training data's mean and L Lᵀ its covariance. With a context,
    μ is linear in it.

    Args:
        shape, context: the shape of a row, and how many values condition it.

    Example:
        >>> layer, x = Cholesky((2,)), torch.randn(5000, 2).cumsum(1)
        >>> layer.initialize(x, None)
        >>> torch.allclose(layer(x)[0].T.cov(), torch.eye(2), atol=0.05)
        True
    """

    def whitener(self, covariance: Tensor) -> Tensor:
        lower = torch.linalg.cholesky(covariance)
        identity = torch.eye(len(lower), dtype=lower.dtype, device=lower.device)
        return torch.linalg.solve_triangular(lower, identity, upper=False)

    def solve(self, y: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.matrix.T, y, upper=True, left=False)


class ZCA(_Whiten):
    """Whitening by the symmetric matrix Σ^(−1/2), which keeps an image looking like one.

    y = Σ^(−1/2) (x − μ), where μ is the training data's mean and Σ its covariance. With a context,
    μ is linear in it.

    Args:
        shape, context: the shape of a row, and how many values condition it.
    """

    def whitener(self, covariance: Tensor) -> Tensor:
        variances, axes = torch.linalg.eigh(covariance)
        return axes * variances.rsqrt() @ axes.T
