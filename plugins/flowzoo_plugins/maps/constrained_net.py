"""The constrained map in its published form."""

import math
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from flowzoo import ALL, Count, Map, Positive, Range
from flowzoo_plugins.numerics.box import Box, continued

SATURATED = 16.0  # the |h| beyond which `_tanh` rescales the slopes


class ConstrainedNet(Map):
    """f(x) = τ Σᵣ aᵣ tanh(wᵣ x + cᵣ), which rises because a > 0 and w > 0.

    The conditioner gives c, which holds the bias and the earlier coordinates' terms. Outside the
    data's range f goes on in a line. Shah, Deshpande and Goyal (2022), arXiv 2106.10535.

    Args:
        features: the number of coordinates.
        width: m, the units for each coordinate.
        positivity: "projection" clamps the weights after each step, and "squaring" squares free
            parameters. Both start from the same half-normal weights.
        init: "large" gives w variance 1 and τ = 1/√m; "small" gives variance 1/m and τ = 1.
        outer_std: the scale of the half-normal that a starts from.
        train_outer: whether a learns.
        epsilon: the least weight at the start, and after a projection.
        hidden_layers: the number of tanh layers. All have positive weights.
    """

    outer: Tensor
    tau: float
    squared: tuple[str, ...] = ()
    """The parameters whose squares are the weights."""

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
        return weight.square() if self.squaring else weight

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        inside = self.box(x, at)
        w, a = self._positive(self.inner[at]), self._positive(self.outer[at]) * self.tau
        units, slopes, log_factor = _tanh(params.addcmul(w, inside[..., None]))
        chain = w  # the rest of each unit's derivative by the chain rule
        for weight, bias in zip(self.hidden, self.biases, strict=True):
            both = torch.stack([units, slopes * chain])
            h, chain = torch.einsum("brim,imk->brik", both, self._positive(weight[at]))
            units, slopes, log_more = _tanh(h + bias[at])
            log_factor = log_factor + log_more
        log_slope = (slopes * (a * chain)).sum(-1).log() + log_factor
        return continued((a * units).sum(-1), log_slope, x - inside)


def _tanh(h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """tanh(h), and tanh′(h) = 4 σ(2h) σ(−2h) as slopes times a factor, with the factor's log.

    As in logsumexp, the factor that all units share is taken out, so that the sum of the slopes
    cannot underflow: past saturation, moving every h toward zero by c multiplies them by e²ᶜ.
    """
    excess = (h.detach().abs().amin(-1) - SATURATED).clamp(min=0)
    twice = (2 * h).addcmul(h.detach().sign(), excess[..., None], value=-2)
    rising, falling = twice.sigmoid(), (-twice).sigmoid()
    return rising - falling, rising * falling, math.log(4) - 2 * excess
