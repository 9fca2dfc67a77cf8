"""The fully connected conditioner of NICE."""

import math
from itertools import pairwise
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from flowzoo import Conditioner, Count, Range, Shape

Activation = Literal["relu", "elu", "silu"]
ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "silu": nn.SiLU}


class MLP(Conditioner):
    """`hidden_layers` layers of `width` units, and a linear output that starts at zero."""

    def __init__(
        self,
        inputs: Shape,
        outputs: Shape,
        params: int,
        context: int = 0,
        width: Count = 512,
        hidden_layers: Annotated[int, Range(1, 64)] = 2,
        activation: Activation = "relu",
    ) -> None:
        super().__init__(inputs, outputs, params, context)
        self.activation = ACTIVATIONS[activation](inplace=True)
        sizes = [max(math.prod(inputs) + context, 1), *[width] * hidden_layers]
        self.hidden = nn.ModuleList(nn.Linear(before, after) for before, after in pairwise(sizes))
        self.last = nn.Linear(width, self.footprint)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)
        self.footprint = max(self.footprint, width)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        x = x.flatten(1) if context is None else torch.cat([x.flatten(1), context], 1)
        if not x.shape[1]:  # a coupling of one coordinate sees nothing
            x = x.new_ones(len(x), 1)
        for layer in self.hidden:
            x = self.activation(layer(x))
        return self.last(x).unflatten(1, (*self.outputs, self.params))
