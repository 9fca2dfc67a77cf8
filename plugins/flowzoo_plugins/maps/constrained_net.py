"""The constrained map of Shah, Deshpande and Goyal (2022), arXiv 2106.10535."""

import math
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from flowzoo import ALL, Count, Map, Positive, Range
from flowzoo_plugins.box import Box, continued


class ConstrainedNet(Map):
    """f(x) = τ Σᵣ aᵣ tanh(wᵣ x + cᵣ), which rises because a > 0 and w > 0.

    The conditioner gives c, which holds the bias and the earlier coordinates' terms. Further
    hidden layers have positive weights too. Outside the data's range f goes on in a line.

    `positivity` clamps the weights at `epsilon` after each step, or squares free parameters;
    both start from the same half-normal weights. `init` gives w variance 1 and τ = 1/√m
    ("large"), or variance 1/m and τ = 1 ("small").
    """

    outer: Tensor

    def __init__(
        self,
        features: int,
        width: Count = 100,
        positivity: Literal["projection", "squaring"] = "projection",
        init: Literal["large", "small"] = "large",
        outer_std: Positive = 0.005,
        train_outer: bool = True,
        epsilon: Positive = 1e-6,
        hidden_layers: Annotated[int, Range(1, 16)] = 1,
    ) -> None:
        super().__init__(features)
        self.params, self.epsilon, self.squaring = width, epsilon, positivity == "squaring"
        std, self.tau = (1, width**-0.5) if init == "large" else (width**-0.5, 1)

        def half_normal(*shape: int, std: float) -> Tensor:
            weight = (torch.randn(features, *shape).abs() * std).clamp(min=epsilon)
            return weight.sqrt() if self.squaring else weight

        self.inner = nn.Parameter(half_normal(width, std=std))
        # Positive weights add up and do not cancel, so they shrink as 1/m.
        self.hidden = nn.ParameterList(
            half_normal(width, width, std=2 / width) for _ in range(hidden_layers - 1)
        )
        self.biases = nn.ParameterList(torch.randn(features, width) * std for _ in self.hidden)
        outer = half_normal(width, std=outer_std)
        self.outer = nn.Parameter(outer) if train_outer else nn.Buffer(outer)
        self.box = Box(features, None)
        if self.squaring:
            self.squared = ("inner", "outer", *(f"hidden.{i}" for i in range(hidden_layers - 1)))

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        self.box.initialize(x)

    def project(self) -> None:
        if not self.squaring:
            for weight in (self.inner, self.outer, *self.hidden):
                weight.clamp_(min=self.epsilon)

    def _positive(self, weight: Tensor) -> Tensor:
        # The 1e-30 keeps the logarithm's gradient finite when a parameter passes through zero.
        return weight.square() + 1e-30 if self.squaring else weight

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        inside = self.box(x, at)
        w, a = self._positive(self.inner[at]), self._positive(self.outer[at]) * self.tau
        units, log_slopes = _tanh(params.addcmul(w, inside[..., None]), w.log())
        for weight, bias in zip(self.hidden, self.biases, strict=True):
            weight = self._positive(weight[at])
            top = log_slopes.detach().amax(-1, keepdim=True)
            both = torch.stack([units, (log_slopes - top).exp()])
            units, slopes = torch.einsum("brim,imk->brik", both, weight)
            units, log_slopes = _tanh(units + bias[at], slopes.log() + top)
        return continued((a * units).sum(-1), (log_slopes + a.log()).logsumexp(-1), x - inside)


def _tanh(h: Tensor, log_slope: Tensor) -> tuple[Tensor, Tensor]:
    """tanh(h), and its log-slope by the chain rule: tanh′(h) = 4 σ(2h)² e^(−2h)."""
    twice = 2 * h
    return h.tanh(), (log_slope + math.log(4) - twice).add(logsigmoid(twice), alpha=2)
