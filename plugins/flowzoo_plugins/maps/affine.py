"""The shift and the affine map."""

import torch
from torch import Tensor

from flowzoo import ALL, Map, Positive
from flowzoo_plugins.numerics.bounds import THOUSANDFOLD, bounded


class Shift(Map):
    """y = x + m, the additive map of NICE.

    The conditioner gives m. Dinh, Krueger and Bengio (2014), arXiv 1410.8516.

    Args:
        features: the number of coordinates.
    """

    params = 1

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        return x + params.squeeze(-1), torch.zeros_like(x)

    def inverse(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        return y - params.squeeze(-1), torch.zeros_like(y)


class Affine(Map):
    """y = x · exp(s) + m, with s held inside ±`limit`.

    The conditioner gives m and s. Dinh, Sohl-Dickstein and Bengio (2017), arXiv 1605.08803.

    Args:
        features: the number of coordinates.
        limit: the bound on |s|. The default allows slopes from 1/1000 to 1000.

    Example:
        >>> import torch
        >>> m, s = 10.0, 0.0
        >>> Affine(1)(torch.tensor([[2.0]]), torch.tensor([[[m, s]]]))  # y and the log-slope
        (tensor([[12.]]), tensor([[0.]]))
    """

    params = 2

    def __init__(self, features: int, limit: Positive = THOUSANDFOLD) -> None:
        super().__init__(features)
        self.limit = limit

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        shift, raw = params.unbind(-1)
        s = bounded(raw, self.limit)
        return shift.addcmul(x, s.exp()), s

    def inverse(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        shift, raw = params.unbind(-1)
        s = -bounded(raw, self.limit)
        return (y - shift) * s.exp(), s
