"""What the masked networks share. Rows lie along the last axis, which is what the maps want."""

import torch
from torch import Tensor, nn

INPUT_LIMIT = 8.0


def clipped(x: Tensor, context: Tensor | None = None) -> Tensor:
    """The context and x as (inputs, rows), within ±8.

    So an outlier does not carry the parameters far from those that training saw.
    """
    x = x.T if context is None else torch.cat([context.T, x.T])
    return x.clamp(-INPUT_LIMIT, INPUT_LIMIT)


def input_ranks(features: int, context: int) -> Tensor:
    return torch.cat([torch.zeros(context), torch.arange(1, features + 1)])


class Masked(nn.Linear):
    """A linear layer on (inputs, rows). An output sees the inputs whose rank is at most its own.

    A value's rank is how many coordinates it depends on.
    """

    mask: Tensor

    def __init__(self, input_ranks: Tensor, output_ranks: Tensor, zero: bool = False) -> None:
        super().__init__(len(input_ranks), len(output_ranks))
        self.register_buffer("mask", (output_ranks[:, None] >= input_ranks).float(), False)
        if zero:
            nn.init.zeros_(self.weight)
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias[:, None], self.weight * self.mask, x)

    def part(self, outputs: slice, x: Tensor) -> Tensor:
        """Some outputs, from the leading inputs, which must be exactly those that they see."""
        return torch.addmm(self.bias[outputs, None], self.weight[outputs, : len(x)], x)


class Growing:
    """The values, (size, rows), that sampling has reached so far.

    They fill one buffer, unless gradients need each earlier state to stay as it was.
    """

    def __init__(self, like: Tensor, size: int) -> None:
        self.buffer = like.new_empty(size, len(like))
        self.values = self.buffer[:0]

    def add(self, new: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            self.values = torch.cat([self.values, new])
        else:
            start, end = len(self.values), len(self.values) + len(new)
            self.buffer[start:end] = new
            self.values = self.buffer[:end]
        return self.values
