"""The diagonal blocks of a block neural autoregressive flow."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn

from flowzoo import ALL, Count, Map, Range

FEWEST_UNITS = 2


class BlockNet(Map):
    """f(x) = s x + ⟨a, h_L⟩ + c, with h₁ = tanh(w x + c₁) and hₗ = tanh(Wₗ hₗ₋₁ + cₗ).

    Each coordinate has its share of `width` units in each layer, and its own s, a, w and W, which
    are positive because they are exponentials. The conditioner gives every c. The linear term is
    the paper's gated residual, and makes the map reach all of the line.

    De Cao, Aziz and Titov (2019), arXiv 1904.04676.

    Args:
        features: the number of coordinates.
        width: units in a layer, over all coordinates. Each coordinate gets at least two.
        hidden_layers: L, the number of tanh layers.
    """

    def __init__(
        self, features: int, width: Count = 128, hidden_layers: Annotated[int, Range(1, 16)] = 2
    ) -> None:
        super().__init__(features)
        self.units = k = max(math.ceil(width / features), FEWEST_UNITS)
        self.params = hidden_layers * k + 1

        def logs(outputs: int, inputs: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(features, outputs, inputs) / 2 + math.log(1 / inputs))

        self.logs = nn.ParameterList([logs(k, 1)])
        self.logs.extend(logs(k, k) for _ in range(hidden_layers - 1))
        self.offsets = nn.Parameter(torch.randn(hidden_layers, features, k, 1))
        self.log_outer = logs(1, k)
        self.log_linear = nn.Parameter(torch.full((features, 1), -0.5))

    def activate(self, layer: int, below: Tensor, c: Tensor, at: slice = ALL) -> Tensor:
        """One layer's units, (n, units, rows), from the layer below or from x, (n, 1, rows)."""
        h = (c + self.offsets[layer, at]).baddbmm(self.logs[layer][at].exp(), below)
        return 2 * (2 * h).sigmoid() - 1  # tanh, in half the time on a CPU

    def _function(self, x: Tensor, params: Tensor, at: slice) -> tuple[Tensor, Tensor]:
        """The map and its log-slope on x, (n, rows)."""
        h, slopes, c = x[:, None], x, params.permute(1, 2, 0).split(self.units, 1)
        for layer, logs in enumerate(self.logs):
            h = self.activate(layer, h, c[layer], at)
            weight = logs[at].exp()
            slopes = (1 - h * h) * (weight @ slopes if layer else weight)
        a, s = self.log_outer[at].exp(), self.log_linear[at].exp()
        return c[-1].baddbmm(a, h)[:, 0].addcmul(s, x), ((a @ slopes)[:, 0] + s).log()

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        y, log_slope = self._function(x.T.contiguous(), params, at)
        return y.T, log_slope.T
