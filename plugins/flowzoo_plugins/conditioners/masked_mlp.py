"""A masked residual network (Germain et al. 2015) that samples in about one pass."""

from collections.abc import Generator
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, silu

from flowzoo import Count, Fraction, MaskedConditioner, Range, Shape

INPUT_LIMIT = 8.0


class _Masked(nn.Linear):
    """A linear layer on (inputs, rows). An output sees the inputs whose rank is at most its own."""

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


class MaskedMLP(MaskedConditioner):
    """`blocks` residual blocks of `width` SiLU units, and a linear path from input to output.

    A value's rank is how many coordinates it depends on. The units are sorted by rank, so
    sampling computes each one once, as soon as its inputs are known. The output starts at zero.
    Inputs are clipped at ±8, so that an outlier does not carry the parameters far from those
    that training saw. Rows lie along the last axis, which is what the maps want.
    """

    def __init__(
        self,
        inputs: Shape,
        outputs: Shape,
        params: int,
        context: int = 0,
        width: Count = 128,
        blocks: Annotated[int, Range(0, 64)] = 1,
        dropout: Fraction = 0.0,
    ) -> None:
        super().__init__(inputs, outputs, params, context)
        (features,) = inputs
        self.context, self.dropout = context, dropout
        self.footprint = max(self.footprint, width)
        lowest = 0 if context or features == 1 else 1
        given = torch.cat([torch.zeros(context), torch.arange(1, features + 1)])
        hidden = lowest + torch.arange(width) * (features - lowest) // width
        out = torch.arange(features).repeat(params)
        self.ends = torch.searchsorted(hidden, torch.arange(features), right=True).tolist()
        self.first = _Masked(given, hidden)
        self.inner = nn.ModuleList(_Masked(hidden, hidden) for _ in range(blocks))
        self.outer = nn.ModuleList(_Masked(hidden, hidden) for _ in range(blocks))
        self.last = _Masked(torch.cat([hidden, given]), out, zero=True)

    def _inputs(self, x: Tensor, context: Tensor | None) -> Tensor:
        x = x.T if context is None else torch.cat([context.T, x.T])
        return x.clamp(-INPUT_LIMIT, INPUT_LIMIT)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        inputs = self._inputs(x, context)
        h = self.first(inputs)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            h = h + outer(silu(inner(silu(h))))
        out = self.last(torch.cat([dropout(silu(h), self.dropout, self.training), inputs]))
        return out.unflatten(0, (self.params, -1)).permute(2, 1, 0)

    def steps(self, like: Tensor, context: Tensor | None) -> Generator[Tensor, Tensor, None]:
        inputs = self._inputs(like, context).contiguous()
        width, features = self.first.out_features, len(self.ends)
        hidden = [*(m for pair in zip(self.inner, self.outer, strict=True) for m in pair)]
        active = like.new_empty(len(hidden) + 1, width, len(like))  # each layer's input
        for i, (start, end) in enumerate(zip([0, *self.ends], self.ends, strict=False)):
            seen, new = inputs[: self.context + i], slice(start, end)
            if end > start:
                h = value = self.first.part(new, seen)
                for k, layer in enumerate(hidden):
                    active[k, new] = silu(value)
                    value = layer.part(new, active[k, :end])  # type: ignore[operator]
                    if k % 2:
                        h = value = h + value
                active[-1, new] = silu(h)
            mine = slice(i, None, features)
            out = self.last.part(mine, active[-1, :end])
            out.addmm_(self.last.weight[mine, width : width + len(seen)], seen)
            value = yield out.T[:, None]
            inputs[self.context + i] = value[:, 0].clamp(-INPUT_LIMIT, INPUT_LIMIT)
