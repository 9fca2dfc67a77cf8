"""Priors whose coordinates are independent."""

import torch
from torch import Tensor, distributions, nn
from torch.distributions import Distribution, constraints

from flowzoo import Positive, Prior

LEAST_DF = 1e-3


def independent(each: Distribution) -> Distribution:
    """The joint distribution of independent coordinates.

    Args:
        each: a batch of distributions of one value, with the coordinates along its last axis.
    """
    return distributions.Independent(each, 1, validate_args=False)


class Normal(Prior):
    """The standard normal.

    log p(z) = −z² / 2 − log(2π) / 2 for each coordinate.

    Args:
        features, context: how many values z has, and how many condition it.

    Example:
        >>> Normal(2)().log_prob(torch.zeros(2))  # −log 2π
        tensor(-1.8379)
    """

    def forward(self, context: Tensor | None = None) -> Distribution:
        return independent(distributions.Normal(self.zeros, self.zeros + 1, validate_args=False))


class Exponential(Prior):
    """The standard exponential, on [0, ∞).

    log p(z) = −z for each coordinate. It is the UNF's prior in
    Shah, Deshpande and Goyal (2022), arXiv 2106.10535.

    Args:
        features, context: how many values z has, and how many condition it.
    """

    def forward(self, context: Tensor | None = None) -> Distribution:
        return independent(distributions.Exponential(self.zeros + 1, validate_args=False))


class StudentT(Prior):
    """Student's t with `df` degrees of freedom, which each coordinate may learn.

    p(z) ∝ (1 + z² / ν)^(−(ν + 1) / 2) for each coordinate.

    Args:
        features, context: how many values z has, and how many condition it.
        df: ν. The smaller it is, the heavier the tails.
        learn: whether each coordinate learns its own ν, starting from `df`.

    Example:
        >>> StudentT(1, df=1.0)().log_prob(torch.zeros(1))  # Cauchy's, −log π
        tensor(-1.1447)
    """

    def __init__(
        self, features: int, context: int = 0, df: Positive = 5.0, learn: bool = False
    ) -> None:
        super().__init__(features, context)
        self.df = df
        self.log_factor = nn.Parameter(torch.zeros(features)) if learn else None

    def forward(self, context: Tensor | None = None) -> Distribution:
        zeros = self.zeros
        df = self.df * (zeros if self.log_factor is None else self.log_factor).exp()
        df = df.clamp(min=LEAST_DF)
        if _CAN_ASSEMBLE:
            return independent(_assembled_t(df))
        return independent(distributions.StudentT(df, zeros, zeros + 1, validate_args=False))


def _assembled_t(df: Tensor) -> Distribution:
    """torch's StudentT without its constructor, whose check of df makes the host wait for a GPU."""
    each = distributions.StudentT.__new__(distributions.StudentT)
    each.df, each.loc, each.scale = df, torch.zeros_like(df), torch.ones_like(df)
    each._chi2 = distributions.Chi2(df, validate_args=False)
    Distribution.__init__(each, df.shape, validate_args=False)
    return each


def _can_assemble() -> bool:
    """Whether torch's constructor sets just the attributes that `_assembled_t` does."""
    df = torch.ones(1, device="cpu")
    constructed = distributions.StudentT(df, validate_args=False)
    return vars(constructed).keys() == vars(_assembled_t(df)).keys()


_CAN_ASSEMBLE = _can_assemble()


class Logistic(Prior):
    """The standard logistic, log p(z) = −log(1 + eᶻ) − log(1 + e⁻ᶻ), as in NICE.

    Dinh, Krueger and Bengio (2014), arXiv 1410.8516.

    Args:
        features, context: how many values z has, and how many condition it.
    """

    def forward(self, context: Tensor | None = None) -> Distribution:
        return independent(_Logistic(self.zeros))


class _Logistic(Distribution):
    """torch has none, and its logit of a uniform clips the density's tails."""

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012
    support = constraints.real
    has_rsample = True

    def __init__(self, zeros: Tensor) -> None:
        super().__init__(zeros.shape, validate_args=False)
        self.zeros = zeros

    @property
    def mean(self) -> Tensor:
        return self.zeros

    def expand(self, batch_shape: torch.Size, _instance: None = None) -> "_Logistic":  # type: ignore[override]
        return _Logistic(self.zeros.expand(batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        size = value.abs()  # torch's logsigmoid is slow on a CPU
        return 2 * size.sigmoid().log() - size

    def rsample(self, sample_shape: torch.Size = torch.Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        uniform = self.zeros.new_empty(self._extended_shape(sample_shape)).uniform_()
        return uniform.logit(torch.finfo(uniform.dtype).eps)
