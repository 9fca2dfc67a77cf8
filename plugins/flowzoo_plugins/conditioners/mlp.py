"""The fully connected conditioner of NICE."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from flowzoo import Conditioner, Count, Range, Shape
from flowzoo_plugins.numerics.elementary import elu
from flowzoo_plugins.numerics.products import Linear

Activation = Literal["relu", "elu", "silu"]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": torch.relu, "elu": elu, "silu": silu}


class MLP(Conditioner):
    """`hidden_layers` layers of `width` units, and a linear output that starts at zero.

    Args:
        inputs, outputs, params, context: the sizes of its input and output, as in `Conditioner`.
        width: units in each hidden layer.
        hidden_layers: how many there are.
        activation: "relu", "elu" or "silu".
    """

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
        self.activation = ACTIVATIONS[activation]
        sizes = [max(math.prod(inputs) + context, 1), *[width] * hidden_layers]
        self.hidden = nn.ModuleList(Linear(before, after) for before, after in pairwise(sizes))
        self.last = Linear(width, self.footprint)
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
