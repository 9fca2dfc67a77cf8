"""Opening the range of pixels to the whole line."""

import math
from typing import Annotated

from torch import Tensor

from flowzoo import Layer, Range, Shape


class Logit(Layer):
    """y = logit(α + (1 − 2α) x) on [0, 1], with α the `margin`, and straight lines beyond.

    Dinh, Sohl-Dickstein and Bengio (2017), arXiv 1605.08803.

    Args:
        shape, context: the shape of a row, and how many values condition it.
        margin: α, which keeps y finite at 0 and 1.
    """

    sample_rows = 0

    def __init__(
        self, shape: Shape, context: int = 0, margin: Annotated[float, Range(1e-7, 0.49)] = 0.05
    ) -> None:
        super().__init__(shape, context)
        self.margin, self.span = margin, 1 - 2 * margin

    def _inside(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The value and the log-slope. 1 − p is not taken from p, which rounds near one."""
        low, high = ((self.margin + self.span * part).log() for part in (x, 1 - x))
        return low - high, math.log(self.span) - low - high

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        inside = x.where((x >= 0) & (x <= 1), x.detach().clamp(0, 1))
        y, log_slope = self._inside(inside)
        return y + (x - inside) * log_slope.exp(), log_slope.flatten(1).sum(1)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        edge = math.log(1 / self.margin - 1)
        inside = y.clamp(-edge, edge)
        p = inside.sigmoid()
        slope = p * (-inside).sigmoid() / self.span
        x = (p - self.margin) / self.span + (y - inside) * slope
        return x, slope.log().flatten(1).sum(1)
