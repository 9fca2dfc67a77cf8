"""A masked network that samples in about one pass."""

import math
from collections.abc import Callable, Generator
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from flowzoo import Count, Fraction, MaskedConditioner, Range, Shape
from flowzoo_plugins.conditioners.masked import Masked, Stream, clipped, input_ranks
from flowzoo_plugins.conditioners.mlp import ACTIVATIONS, Activation


class MaskedMLP(MaskedConditioner):
    """`hidden_layers` layers of `width` units, then `blocks` residual blocks of two more.

    The masks are MADE's: Germain et al. (2015), arXiv 1502.03509. The output starts at zero. The
    units are sorted by rank, so sampling computes each one once, as soon as its inputs are known.

    Args:
        inputs, outputs, params, context: the sizes of its input and output, as in `Conditioner`.
        width: units in each hidden layer.
        blocks: the number of residual blocks.
        dropout: the share of the last hidden units that training drops.
        hidden_layers: the number of plain layers, before the blocks.
        activation: "relu", "elu" or "silu".
        skip: add a linear path from input to output.

    Example:
        >>> net = MaskedMLP((3,), (3,), params=2, width=16)
        >>> net(torch.randn(5, 3)).shape  # (rows, coordinates, params)
        torch.Size([5, 3, 2])
    """

    differentiable_steps = True

    def __init__(
        self,
        inputs: Shape,
        outputs: Shape,
        params: int,
        context: int = 0,
        width: Count = 128,
        blocks: Annotated[int, Range(0, 64)] = 1,
        dropout: Fraction = 0.0,
        hidden_layers: Annotated[int, Range(1, 64)] = 1,
        activation: Activation = "silu",
        skip: bool = True,
    ) -> None:
        super().__init__(inputs, outputs, params, context)
        (features,) = inputs
        self.context, self.dropout, self.skip = context, dropout, skip
        self.activation = ACTIVATIONS[activation]
        self.footprint = max(self.footprint, width)
        lowest = 0 if context or features == 1 else 1
        given = input_ranks(features, context)
        hidden = lowest + torch.arange(width) * (features - lowest) // width
        out = torch.arange(features).repeat(params)
        # For each coordinate, how many hidden units its parameters may see.
        self.ends = torch.searchsorted(hidden, torch.arange(features), right=True).tolist()
        self.first = Masked(given, hidden)
        self.plain = nn.ModuleList(Masked(hidden, hidden) for _ in range(hidden_layers - 1))
        self.inner = nn.ModuleList(Masked(hidden, hidden) for _ in range(blocks))
        self.outer = nn.ModuleList(Masked(hidden, hidden) for _ in range(blocks))
        self.last = Masked(torch.cat([hidden, given]) if skip else hidden, out, zero=True)

    def _hidden(self, inputs: Tensor, apply: Callable[[Any, Tensor], Tensor]) -> Tensor:
        """The last hidden units. `apply(layer, x)` gives all of a layer's outputs, or the new."""
        h = apply(self.first, inputs)
        for layer in self.plain:
            h = apply(layer, self.activation(h))
        for inner, outer in zip(self.inner, self.outer, strict=True):
            h = h + apply(outer, self.activation(apply(inner, self.activation(h))))
        return self.activation(h)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        inputs = clipped(x, context)
        h = self._hidden(inputs, Masked.forward)
        h = dropout(h, self.dropout, self.training) if self.dropout else h
        out = self.last(torch.cat([h, inputs]) if self.skip else h)
        return out.unflatten(0, (self.params, -1)).permute(2, 1, 0)

    def steps(self, like: Tensor, context: Tensor | None) -> Generator[Tensor, Tensor, None]:
        share = math.ceil(self.first.out_features / len(self.ends))  # units for each coordinate
        hidden = (*self.plain, *self.inner, *self.outer)
        streams = {layer: Stream(layer, like, share) for layer in hidden}
        first, last = Stream(self.first, like, share), Stream(self.last, like, self.params)
        new, done = clipped(like[:, :0], context), 0

        def apply(layer: Masked, x: Tensor) -> Tensor:
            if layer is self.first:
                return first.take(count)
            streams[layer].add(x)
            return streams[layer].take(count)

        for end in self.ends:
            first.add(new)
            if count := end - done:
                last.add(self._hidden(new, apply))
            if self.skip:
                last.add(new)
            value = yield last.take(self.params).T[:, None]
            new, done = clipped(value), end
