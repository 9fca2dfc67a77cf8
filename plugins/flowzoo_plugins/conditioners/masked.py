"""What the masked networks share. Rows lie along the last axis, which is what the maps want."""

import torch
from torch import Tensor, nn

from flowzoo_plugins.numerics.products import product

INPUT_LIMIT = 8.0
BLOCK_COORDINATES = 12


def clipped(x: Tensor, context: Tensor | None = None) -> Tensor:
    """The context and x as (inputs, rows), within ±8.

    So an outlier does not carry the parameters far from those that training saw.

    Args:
        x: (rows, features).
        context: (rows, values), if there is one.
    """
    x = x.T if context is None else torch.cat([context.T, x.T])
    return x.clamp(-INPUT_LIMIT, INPUT_LIMIT)


def input_ranks(features: int, context: int) -> Tensor:
    """The rank of each input that `clipped` gives: 0 for the context, then 1, 2, … for x.

    Args:
        features, context: how many values each has.
    """
    return torch.cat([torch.zeros(context), torch.arange(1, features + 1)])


class Masked(nn.Linear):
    """A linear layer on (inputs, rows). An output sees the inputs whose rank is at most its own.

    A value's rank is how many coordinates it depends on.

    Args:
        input_ranks, output_ranks: the rank of each input, and of each output.
        zero: start the weights and the bias at zero.
    """

    mask: Tensor
    rows: Tensor
    columns: Tensor

    def __init__(self, input_ranks: Tensor, output_ranks: Tensor, zero: bool = False) -> None:
        super().__init__(len(input_ranks), len(output_ranks))
        sees = output_ranks[:, None] >= input_ranks
        self.register_buffer("mask", sees.float(), persistent=False)
        self.register_buffer("rows", output_ranks.argsort(stable=True), persistent=False)
        self.register_buffer("columns", input_ranks.argsort(stable=True), persistent=False)
        self.shuffled = bool((output_ranks.diff() < 0).any() or (input_ranks.diff() < 0).any())
        if zero:
            nn.init.zeros_(self.weight)
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return product(self.weight * self.mask, x, self.bias[:, None])


class Stream:
    """A masked layer while sampling: its inputs arrive in order of rank, and so go its outputs.

    Reading every earlier input for each few outputs would be bound by memory. So one large product
    serves a block of outputs, and only the inputs that arrive meanwhile are added one by one.

    Args:
        layer: the layer whose weights it uses.
        like: a tensor with the batch's rows, device and precision.
        at_once: about how many outputs each coordinate takes.
    """

    def __init__(self, layer: Masked, like: Tensor, at_once: int) -> None:
        self.weight, self.bias = layer.weight, layer.bias[:, None]
        if layer.shuffled:
            self.weight = self.weight.index_select(0, layer.rows).index_select(1, layer.columns)
            self.bias = self.bias[layer.rows]
        self.block = at_once * BLOCK_COORDINATES
        self.tracked = torch.is_grad_enabled()
        self.inputs = like.new_empty(0 if self.tracked else layer.in_features, len(like))
        self.known = self.given = 0  # how many inputs have arrived, and outputs have left
        self.base = self.first = self.end = 0  # the inputs and outputs of the current block

    def add(self, x: Tensor) -> None:
        """Receive the next inputs, (inputs, rows)."""
        start, self.known = self.known, self.known + x.shape[0]
        if self.tracked:  # the backward pass needs each earlier state as it was
            self.inputs = torch.cat([self.inputs, x])
        else:
            self.inputs[start : self.known] = x

    def take(self, count: int) -> Tensor:
        """The next outputs, which must see exactly the inputs that have arrived."""
        start, self.given = self.given, self.given + count
        if self.given > self.end:
            self.base, self.first, self.end = self.known, start, start + max(count, self.block)
            weight = self.weight[start : self.end, : self.base]
            self.sums = product(weight, self.inputs[: self.base], self.bias[start : self.end])
        sums = self.sums[start - self.first : self.given - self.first]
        if self.known == self.base:
            return sums
        weight = self.weight[start : self.given, self.base : self.known]
        add = sums.addmm if self.tracked else sums.addmm_
        return add(weight, self.inputs[self.base : self.known])
