"""Opening a bounded column onto the whole line."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from flowzoo.flow.precision import KeepsPrecision

ROWS = 8192


def _opened(distance: Tensor, softness: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of softplus, and its log-slope."""
    log_share = (-(-distance / softness).expm1()).log()
    return distance + softness * log_share, -log_share


def _normal_fit(y: Tensor, log_slope: Tensor) -> Tensor:
    """The mean log-likelihood of each column, up to a constant, if y is normal."""
    return log_slope.nanmean(0) - (y - y.nanmean(0)).square().nanmean(0).log() / 2


def _joint_fit(y: Tensor, log_slope: Tensor) -> Tensor:
    """The same for all columns together."""
    centred = (y - y.nanmean(0)).nan_to_num()
    spread = centred.square().mean(0).sqrt().clamp(min=1e-300)
    correlation = (centred / spread).T @ (centred / spread) / len(y)
    correlation.diagonal().add_(1e-9)
    return log_slope.nanmean(0).nansum() - spread.log().sum() - correlation.slogdet()[1] / 2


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
        levels = levels.nan_to_num(1)
        self.nearest.copy_(levels[0] / 2)
        straight = levels[1].minimum((levels[4] - levels[2]) / 5).maximum(levels[0] * 1e-9)
        distance, options = self._distance(x), torch.stack([straight, *levels[[2, 3, 5]]])
        fits = torch.stack([_normal_fit(*_opened(distance, softness)) for softness in options])
        fits[0] += 3 / len(x)  # bending a column must be worth it
        best = options.gather(0, fits.nan_to_num().argmax(0)[None])[0]
        # Bending each column on its own can spoil a tight linear relation between them.
        joint = []
        for softness in (best, straight):
            self.softness.copy_(softness)
            joint.append(_joint_fit(*self(x)))
        if joint[0] > joint[1]:
            self.softness.copy_(best)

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
