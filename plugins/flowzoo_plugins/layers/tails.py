"""Heavier tails for a flow whose prior has light ones."""

from torch import Tensor

from flowzoo import Layer, Positive, Shape
from flowzoo_plugins.numerics.elementary import asinh, sinh


class SoftTails(Layer):
    """The identity within ±`start`, and asinh beyond.

    y = c + asinh(x − c), where c is x clipped to ±`start`. As the last layer it limits what one
    outlying row can cost: under a normal prior a value 50 σ out loses about 32 nats, not 1250.

    Args:
        shape, context: the shape of a row, and how many values condition it.
        start: where the identity ends.
    """

    sample_rows = 0

    def __init__(self, shape: Shape, context: int = 0, start: Positive = 3.0) -> None:
        super().__init__(shape, context)
        self.start = start

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        inside = x.clamp(-self.start, self.start)
        beyond, log_slope = asinh(x - inside)
        return inside + beyond, log_slope.flatten(1).sum(1)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        inside = y.clamp(-self.start, self.start)
        beyond, log_slope = sinh(y - inside)
        return inside + beyond, log_slope.flatten(1).sum(1)
