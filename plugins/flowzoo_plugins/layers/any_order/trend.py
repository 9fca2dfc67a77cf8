"""What a Gaussian copula expects of each number. The network starts from there."""

import torch
from torch import Tensor

from flowzoo import KeepsPrecision

# Beyond so many predictors, the networks learn linear relations by themselves.
MOST_IN_ORDER, MOST_IN_ANY_ORDER = 512, 128
LIMIT, LEAST_VARIANCE = 6.0, 1e-3


class Trend(KeepsPrecision):
    """The mean and the spread of each column's standardized number, by linear regression.

    A few hundred rows are too few for a network to learn even that much.

    Args:
        columns, context: how many predictors each gives. The context comes first.
        ordered: a column is given those before it. Otherwise it is given any that are shown.
    """

    mean: Tensor
    covariance: Tensor
    cross: Tensor
    target_mean: Tensor
    variance: Tensor

    def __init__(self, columns: int, context: int, ordered: bool) -> None:
        super().__init__()
        self.context, self.ordered = context, ordered
        size = columns + context
        self.size = size if size <= (MOST_IN_ORDER if ordered else MOST_IN_ANY_ORDER) else 0
        starts = {
            "mean": torch.zeros(self.size),
            "covariance": torch.eye(0 if ordered else self.size),
            "cross": torch.zeros(columns, self.size),  # in order, the regression's weights
            "target_mean": torch.zeros(columns),
            "variance": torch.ones(columns),
        }
        for name, start in starts.items():
            self.register_buffer(name, start.double())

    def _predictors(self, t: Tensor, context: Tensor | None) -> Tensor:
        both = t if context is None else torch.cat([context.double(), t], 1)
        return both.clamp(-LIMIT, LIMIT)

    def initialize(self, t: Tensor, context: Tensor | None, targets: Tensor) -> None:
        """`t` are the predictors and `targets` the numbers, both (rows, columns) with NaN."""
        if not self.size:
            return
        x, y = self._predictors(t, context), targets.clamp(-LIMIT, LIMIT)
        self.mean.copy_(x.nanmean(0).nan_to_num())
        x, counts = (x - self.mean).nan_to_num(), y.isfinite().sum(0)
        enough = counts > 2 * self.size
        self.target_mean.copy_(y.nanmean(0).where(enough, 0))
        y = (y - self.target_mean).nan_to_num() * enough
        covariance, cross = x.T @ x / len(x), y.T @ x / len(x)
        covariance.diagonal().add_(LEAST_VARIANCE + self.size / len(x))
        variance = y.square().mean(0)
        # Rows without a number count as zeros above, and not in the variance that is kept.
        self.variance.copy_((variance * len(x) / counts).where(enough, 1))
        if not self.ordered:
            self.covariance.copy_(covariance)
            self.cross.copy_(cross)
            return
        inverse = torch.linalg.cholesky(covariance).inverse()
        parts = (cross @ inverse.T).tril(self.context - 1)
        self.cross.copy_((parts @ inverse).tril(self.context - 1))
        self.variance -= parts.square().sum(1)

    def forward(self, t: Tensor, context: Tensor | None, at: slice) -> tuple[Tensor, Tensor]:
        """For the columns `at`. In `t`, NaN is a value that is not known."""
        shift, variance = self.target_mean[None, at], self.variance[None, at]
        if self.size:
            x = self._predictors(t, context) - self.mean
            known, x = x.isfinite(), x.nan_to_num()
        if self.size and self.ordered:
            shift = shift + x @ self.cross[at].T
        elif self.size:
            # An unknown predictor gets a row of the identity, and so no weight.
            pairs = known[:, :, None] & known[:, None, :]
            root = torch.linalg.cholesky(self.covariance * pairs + (~known).double().diag_embed())
            sides = torch.cat([x[:, :, None], self.cross[at].T * known[:, :, None]], 2)
            z, parts = torch.linalg.solve_triangular(root, sides, upper=False).tensor_split([1], 2)
            shift, variance = shift + (z * parts).sum(1), variance - parts.square().sum(1)
        return shift, variance.clamp(min=LEAST_VARIANCE).sqrt()
