"""Turning the given values of a row into the context that layers and priors see."""

import torch
from torch import Tensor, nn

from flowzoo.flow.codecs.columns import Column
from flowzoo.flow.codecs.levels import level_index
from flowzoo.flow.codecs.scaler import Scaler


class ContextCoder(nn.Module):
    """Numbers are standardized and categories one-hot, and an empty cell gets a flag of its own.

    An empty cell that was not expected stays NaN, and an unknown category becomes infinite.
    """

    def __init__(self, columns: list[Column]) -> None:
        super().__init__()
        self.columns = columns
        self.scaler = Scaler(len(columns))
        self.plain = not any(column.levels or column.missing for column in columns)
        self.size = sum((len(column.levels) or 1) + column.missing for column in columns)

    def initialize(self, context: Tensor) -> None:
        self.scaler.initialize(context, "standard")

    def forward(self, context: Tensor) -> Tensor:
        context = context if context.is_floating_point() else context.double()
        scaled = self.scaler(context)
        if self.plain:
            return scaled
        parts = []
        for column, raw, part in zip(
            self.columns, context.split(1, 1), scaled.split(1, 1), strict=True
        ):
            empty = raw.isnan()
            if column.levels:
                hot = level_index(raw, column) == torch.arange(
                    len(column.levels), device=raw.device
                )
                part = hot.double().masked_fill(~hot.any(1, keepdim=True), torch.inf)
            parts.append(part.masked_fill(empty, 0 if column.missing else torch.nan))
            parts += [empty.double()] * column.missing
        return torch.cat(parts, 1)
