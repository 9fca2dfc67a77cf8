"""What a first layer may know of the bounds that its codec has opened onto the line."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from flowzoo.flow.precision import KeepsPrecision


class Box(KeepsPrecision):
    """The coordinates whose values have two bounds, and the way back between those.

    A first layer that has one as its `box` gets it filled in before its `initialize`. All lengths
    are in the units of x, and each attribute has a value for each coordinate.

    Args:
        features: how many coordinates x has.

    Attributes:
        bounded: whether it has two bounds. The other attributes mean nothing without.
        low, width: the lower bound, and the distance to the upper one.
        period: of a circular value, and else zero. What the width has more is where its two
            ends overlap on the circle.
    """

    bounded: Tensor
    low: Tensor
    width: Tensor
    period: Tensor
    top: Tensor
    softness: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("bounded", torch.zeros(features, dtype=torch.bool))
        for name, start in {"low": -1, "width": 2, "period": 0, "top": 1}.items():
            self.register_buffer(name, torch.full((features,), start, dtype=torch.float64))
        self.register_buffer("softness", torch.ones(2, features, dtype=torch.float64))

    def closed(self, x: Tensor, at: slice = slice(None)) -> tuple[Tensor, Tensor, Tensor]:
        """The distances from the lower and the upper bound, and the first one's log-slope in x."""
        lower, upper = self.softness[:, at]
        from_top = (self.top[at] - x.double()) / upper
        opened = (self.top[at] - upper * softplus(from_top, threshold=40) - self.low[at]) / lower
        above = lower * softplus(opened, threshold=40)
        log_slope = logsigmoid(from_top) + logsigmoid(opened)
        return above.to(x), (self.width[at] - above).clamp(min=0).to(x), log_slope.to(x)
