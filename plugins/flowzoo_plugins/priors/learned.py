"""Gaussian priors that learn, and that depend on the context if there is one."""

from typing import Annotated

import torch
from torch import Tensor, distributions, nn
from torch.distributions import Distribution

from flowzoo import Prior, Range
from flowzoo_plugins.numerics.bounds import THOUSANDFOLD, bounded
from flowzoo_plugins.priors.factorial import independent


class _Learned(Prior):
    """Numbers that are learned, plus a linear function of the context."""

    def __init__(self, features: int, context: int, start: Tensor) -> None:
        super().__init__(features, context)
        self.own = nn.Parameter(start)
        self.slopes = nn.Parameter(torch.zeros(context, len(start))) if context else None

    def numbers(self, context: Tensor | None) -> Tensor:
        if context is None or self.slopes is None:
            return self.own
        return self.own + context @ self.slopes


def _normal(numbers: Tensor) -> Distribution:
    mean, raw = numbers.chunk(2, -1)
    scale = bounded(raw, THOUSANDFOLD).exp()
    return independent(distributions.Normal(mean, scale, validate_args=False))


class ConditionalNormal(_Learned):
    """A normal whose means and log-scales are linear in the context. It starts as the standard.

    p(z | c) = N(z; μ(c), diag σ(c)²), with σ held between 1/1000 and 1000.

    Args:
        features, context: how many values z has, and how many condition it.
    """

    def __init__(self, features: int, context: int = 0) -> None:
        super().__init__(features, context, torch.zeros(2 * features))

    def forward(self, context: Tensor | None = None) -> Distribution:
        return _normal(self.numbers(context))


class Mixture(_Learned):
    """A mixture of `components` diagonal normals, with learned weights, means and scales.

    p(z) = Σₖ πₖ N(z; μₖ, diag σₖ²). With a context, the logits of π, the means and the log-scales
    are linear in it.

    Args:
        features, context: how many values z has, and how many condition it.
        components: the number of normals.

    Example:
        >>> prior = Mixture(2, context=3, components=4)
        >>> prior(torch.randn(5, 3)).sample().shape  # one z for each row of the context
        torch.Size([5, 2])
    """

    def __init__(
        self, features: int, context: int = 0, components: Annotated[int, Range(1, 4096)] = 8
    ) -> None:
        start = torch.zeros(components, 1 + 2 * features)
        start[:, 1 : 1 + features] = torch.randn(components, features) * features**-0.5
        super().__init__(features, context, start.flatten())
        self.components = components

    def forward(self, context: Tensor | None = None) -> Distribution:
        numbers = self.numbers(context).unflatten(-1, (self.components, -1))
        which = distributions.Categorical(logits=numbers[..., 0], validate_args=False)
        return distributions.MixtureSameFamily(
            which, _normal(numbers[..., 1:]), validate_args=False
        )

    def tempered(self, count: int, context: Tensor | None, temperature: float) -> Tensor:
        """Toward each sample's own component, since the mixture's mean may lie in a gap."""
        numbers = self.numbers(context).unflatten(-1, (self.components, -1)).expand(count, -1, -1)
        which = numbers[..., 0].softmax(1).multinomial(1)
        chosen = _normal(numbers.take_along_dim(which[..., None], 1)[:, 0, 1:])
        return torch.lerp(chosen.mean, chosen.sample(), temperature)
