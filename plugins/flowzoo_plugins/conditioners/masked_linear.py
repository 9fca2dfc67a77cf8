"""The first layer of the published CNF and UNF networks, for all coordinates at once."""

from collections.abc import Generator
from typing import Literal

import torch
from torch import Tensor, nn

from flowzoo import MaskedConditioner, Positive, Shape
from flowzoo_plugins.numerics.box import Box
from flowzoo_plugins.numerics.products import product


class MaskedLinear(MaskedConditioner):
    """cᵢᵣ = bᵢᵣ + Σⱼ wᵢᵣⱼ xⱼ over j < i, with b and w of variance 1 ("large") or 1/m ("small").

    Shah, Deshpande and Goyal (2022), arXiv 2106.10535.

    Args:
        inputs, outputs, params, context: the sizes of its input and output, as in `Conditioner`.
        init: "large" or "small". m is the number of units r.
        radius: the inputs are clipped to ±radius, or without one to the data's range, since one far
            input would saturate every unit.
        norm: make the last parameter Σⱼ xⱼ² instead, for a map with `norm_input`.
    """

    mask: Tensor

    def __init__(
        self,
        inputs: Shape,
        outputs: Shape,
        params: int,
        context: int = 0,
        init: Literal["large", "small"] = "small",
        radius: Positive | None = None,
        norm: bool = False,
    ) -> None:
        super().__init__(inputs, outputs, params, context)
        (features,) = inputs
        width = params - 1 if norm else params
        self.norm, self.known = norm, 1 + context
        self.box = Box(features, radius)
        # The columns stand for a constant, the context, and all coordinates but the last.
        mask = torch.ones(features, context + features).tril(context)[:, None]
        self.register_buffer("mask", mask, persistent=False)
        std = 1 if init == "large" else width**-0.5
        self.weight = nn.Parameter(torch.randn(features, width, context + features) * std * mask)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        self.box.initialize(x)

    def _inputs(self, x: Tensor, context: Tensor | None) -> Tensor:
        given = [] if context is None else [context]
        return torch.cat([torch.ones_like(x[:, :1]), *given, self.box(x)[:, :-1]], 1)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        inputs = self._inputs(x, context)
        c = product(inputs, (self.weight * self.mask).flatten(0, 1).T)
        c = c.unflatten(1, self.weight.shape[:2])
        if not self.norm:
            return c
        norms = inputs[:, self.known :].square() @ self.mask[:, 0, self.known :].T
        return torch.cat([c, norms[..., None]], -1)

    def steps(self, like: Tensor, context: Tensor | None) -> Generator[Tensor, Tensor, None]:
        inputs = self._inputs(torch.zeros_like(like), context)
        for i, weight in enumerate(self.weight):
            seen = inputs[:, : self.known + i]
            c = seen @ weight[:, : self.known + i].T
            if self.norm:
                c = torch.cat([c, seen[:, self.known :].square().sum(1, keepdim=True)], 1)
            value = yield c[:, None]
            inputs[:, self.known + i] = self.box(value, slice(i, i + 1))[:, 0]
