"""The box inside which a published map keeps its published form."""

import torch
from torch import Tensor, nn

from flowzoo import ALL

MARGIN = 0.05


class Box(nn.Module):
    """An interval for each coordinate: [−radius, radius], or without a radius the data's range."""

    low: Tensor
    high: Tensor

    def __init__(self, features: int, radius: float | None) -> None:
        super().__init__()
        self.fitted = radius is None
        self.register_buffer("low", torch.full((features,), -(radius or 3.0)))
        self.register_buffer("high", torch.full((features,), radius or 3.0))

    def initialize(self, x: Tensor) -> None:
        if self.fitted:
            low, high = x.aminmax(dim=0)
            self.low.copy_(low - MARGIN * (high - low))
            self.high.copy_(high + MARGIN * (high - low))

    def forward(self, x: Tensor, at: slice = ALL) -> Tensor:
        return x.clamp(self.low[at], self.high[at])


def continued(y: Tensor, log_slope: Tensor, beyond: Tensor) -> tuple[Tensor, Tensor]:
    """A map's value at the nearest point of its box, carried on in a line for `beyond` more.

    The slope out there is at least one, so that the map reaches all of the line.
    """
    log_slope = torch.where(beyond == 0, log_slope, log_slope.clamp(min=0))
    return y + beyond * log_slope.exp(), log_slope
