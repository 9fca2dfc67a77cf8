"""A summary for any context."""

import torch
from torch import Tensor

from flowzoo import Count, Summary
from flowzoo_plugins.summaries.leading import Leading
from flowzoo_plugins.summaries.residual import Blocks, Residual


class MLPSummary(Summary):
    """What a residual network makes of all given values, beside their leading components.

    Args:
        features, context: as in `Summary`.
        size: how many values the network gives.
        width, blocks: its units, and its residual blocks.
        components: how many principal components are passed on. A context with no more values
            is passed on as it is.

    Example:
        >>> MLPSummary(2, 100, size=8, components=4)(torch.randn(5, 100)).shape
        torch.Size([5, 12])
    """

    def __init__(
        self,
        features: int,
        context: int,
        size: Count = 16,
        width: Count = 64,
        blocks: Blocks = 1,
        components: Count = 32,
    ) -> None:
        super().__init__(features, context)
        self.leading = Leading(context, components)
        self.net = Residual(context, size, width, blocks)
        self.size, self.footprint = self.leading.size + size, max(context, width)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        assert context is not None
        self.leading.initialize(context)

    def forward(self, context: Tensor) -> Tensor:
        return torch.cat([self.leading(context), self.net(context)], 1)
