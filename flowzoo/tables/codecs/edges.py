"""Opening a bounded column onto the whole line."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from flowzoo.flow.bending import choose_bend
from flowzoo.flow.coarse import coarse
from flowzoo.flow.precision import KeepsPrecision

ROWS = 8192


def _opened(distance: Tensor, softness: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of softplus, and its log-slope."""
    log_share = (-(-distance / softness).expm1()).log()
    return distance + softness * log_share, -log_share


class Edge(KeepsPrecision):
    """Sends the lower bound (`side` 1) or the upper (−1) of some columns to infinity.

    y = s · log(exp(d / s) − 1) for the distance d from the bound: a logarithm near it, and the
    identity far from it. The softness s is fitted.
    """

    index: Tensor
    bound: Tensor
    softness: Tensor
    nearest: Tensor

    def __init__(self, bounds: dict[int, float], side: int) -> None:
        super().__init__()
        self.side = side
        self.register_buffer("index", torch.tensor(list(bounds), dtype=torch.long), False)
        self.register_buffer("bound", torch.tensor(list(bounds.values()), dtype=torch.float64))
        self.register_buffer("softness", torch.ones_like(self.bound))
        self.register_buffer("nearest", torch.full_like(self.bound, 1e-3))

    def _distance(self, x: Tensor, exact: bool = False) -> Tensor:
        # Training's noise may cross the bound, and is reflected. A value exactly on the bound has
        # no image, so it is scored a little inside.
        distance = (x[:, self.index] - self.bound).abs()
        return torch.where(distance == 0, self.nearest * (1e-9 if exact else 1), distance)

    def initialize(self, x: Tensor) -> None:
        if not len(self.index):
            return
        x = x[:ROWS]
        distance = (x[:, self.index] - self.bound).abs()
        distance = distance.masked_fill(distance == 0, torch.nan)
        levels = distance.nanquantile(x.new_tensor([0, 0.05, 0.25, 0.5, 0.75, 1]), dim=0)
        levels = coarse(levels.nan_to_num(1))
        self.nearest.copy_(levels[0] / 2)
        straight = levels[1].minimum((levels[4] - levels[2]) / 5).maximum(levels[0] * 1e-9)
        distance = self._distance(x)

        def whole_rows(option: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            self.softness.copy_(option["softness"])
            return self(x)

        options = [{"softness": softness} for softness in (straight, *levels[[2, 3, 5]])]
        chosen = choose_bend(options, lambda o: _opened(distance, o["softness"]), None, whole_rows)
        self.softness.copy_(chosen["softness"])

    def forward(self, x: Tensor, exact: bool = False) -> tuple[Tensor, Tensor]:
        """y and log ∂y/∂x, both like x."""
        if not len(self.index):
            return x, torch.zeros_like(x)
        y, log_slope = _opened(self._distance(x, exact), self.softness)
        y = x.index_copy(1, self.index, self.bound + self.side * y)
        return y, torch.zeros_like(x).index_copy(1, self.index, log_slope)

    def inverse(self, y: Tensor) -> Tensor:
        opened = self.side * (y[:, self.index] - self.bound) / self.softness
        distance = self.softness * softplus(opened, threshold=40)
        return y.index_copy(1, self.index, self.bound + self.side * distance)
