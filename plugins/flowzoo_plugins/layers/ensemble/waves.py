"""How each member sees the context."""

import math

import torch
from torch import Tensor, nn

from flowzoo_plugins.conditioners.masked import clipped

MOST_WAVED = 16  # values of the context
HIGHEST_FREQUENCY = 30.0  # at the start, in radians for each standard deviation
FAINT = 0.05  # an amplitude that hardly counts beside the value itself


class Waves(nn.Module):
    """The context, and sines of its values with learned frequencies, phases and amplitudes.

    They let a small network follow fine detail in one value (Gorishniy et al. 2022, arXiv
    2203.05556). The amplitudes start at zero, so a smooth function stays smooth.

    Args:
        context: how many values condition a row.
        members: how many sets of weights there are.
        waves: of each value. In a wide context, only the values that differ most often have any.
    """

    waved: Tensor

    def __init__(self, context: int, members: int, waves: int) -> None:
        super().__init__()
        shape = members, min(context, MOST_WAVED), waves
        self.size = context + shape[1] * waves
        self.register_buffer("waved", torch.arange(shape[1]))
        octaves = (torch.arange(waves) + torch.rand(shape)) / max(1, waves)
        self.frequencies = nn.Parameter(HIGHEST_FREQUENCY**octaves)
        self.phases = nn.Parameter(math.tau * torch.rand(shape))
        self.amplitudes = nn.Parameter(torch.zeros(shape))
        self.gains = nn.Parameter(torch.ones(members, context, 1))

    def initialize(self, context: Tensor) -> None:
        distinct = (context.sort(0).values.diff(dim=0) > 0).sum(0)
        self.waved.copy_(distinct.argsort(descending=True, stable=True)[: len(self.waved)])

    def roughness(self) -> Tensor:
        """A member's total amplitude. It grows ever more slowly once a value's waves are in use."""
        sizes = self.amplitudes.abs().sum(2)
        return FAINT * (sizes / FAINT).log1p().sum(1).mean()

    def forward(self, context: Tensor) -> Tensor:
        """(members, size, rows)."""
        values = clipped(context)
        angles = self.phases[..., None].addcmul(
            self.frequencies[..., None], values.index_select(0, self.waved)[:, None]
        )
        heights = self.amplitudes * self.gains.index_select(1, self.waved)
        return torch.cat(
            [self.gains * values, (heights[..., None] * angles.sin()).flatten(1, 2)], 1
        )
