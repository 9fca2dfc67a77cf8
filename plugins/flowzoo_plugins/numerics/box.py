"""The box inside which a published map keeps its published form."""

import torch
from torch import Tensor, nn

from flowzoo import ALL, coarse

MARGIN = 0.05  # the share of the data's range that is added at each end
UNFITTED_RADIUS = 3.0


class Box(nn.Module):
    """An interval for each coordinate. Calling it clips values to their intervals.

    Args:
        features: the number of coordinates.
        radius: gives [−radius, radius]. Without one, `initialize` takes the data's range.
    """

    low: Tensor
    high: Tensor

    def __init__(self, features: int, radius: float | None) -> None:
        super().__init__()
        self.fitted = radius is None
        radius = UNFITTED_RADIUS if radius is None else radius
        self.register_buffer("low", torch.full((features,), -radius))
        self.register_buffer("high", torch.full((features,), radius))

    def initialize(self, x: Tensor) -> None:
        if self.fitted:
            low, high = x.aminmax(dim=0)
            self.low.copy_(coarse(low - MARGIN * (high - low), MARGIN * (high - low)))
            self.high.copy_(coarse(high + MARGIN * (high - low), MARGIN * (high - low)))

    def forward(self, x: Tensor, at: slice = ALL) -> Tensor:
        return x.clamp(self.low[at], self.high[at])


def continued(y: Tensor, log_slope: Tensor, beyond: Tensor) -> tuple[Tensor, Tensor]:
    """A map's value and log-slope, carried on in a line outside its box.

    The slope out there is at least one, so that the map reaches all of the line.

    Args:
        y, log_slope: the map's, at the nearest point of the box.
        beyond: x minus that point, which is zero inside the box.
    """
    log_slope = torch.where(beyond == 0, log_slope, log_slope.clamp(min=0))
    return y + beyond * log_slope.exp(), log_slope
