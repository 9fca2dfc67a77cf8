"""The shift and the affine map, and what the other maps share with them."""

import math
from typing import Any

import torch
from torch import Tensor

from flowzoo import ALL, Map, Positive
from flowzoo_plugins.elementary import by_hand

THOUSANDFOLD = math.log(1000)


class Shift(Map):
    """y = x + m, the additive map of NICE."""

    params = 1

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        return x + params.squeeze(-1), torch.zeros_like(x)

    def inverse(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        return y - params.squeeze(-1), torch.zeros_like(y)


class Affine(Map):
    """y = x · exp(s) + m (Dinh, Sohl-Dickstein and Bengio 2017), with s held inside ±`limit`."""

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


def bounded(raw: Tensor, limit: float) -> Tensor:
    """The identity near zero, and always inside ±limit. Keeps a log-slope from running away."""
    if raw.requires_grad and by_hand() and raw.numel() >= 1 << 12:
        return _Bounded.apply(raw, limit)
    return raw / raw.new_ones(()).add(raw.abs(), alpha=1 / limit)


class _Bounded(torch.autograd.Function):
    """The slope is (1 − |y| / limit)², in half of autograd's passes."""

    @staticmethod
    def forward(ctx: Any, raw: Tensor, limit: float) -> Tensor:
        ctx.limit = limit
        ctx.save_for_backward(y := bounded(raw.detach(), limit))
        return y

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        (y,) = ctx.saved_tensors
        root = y.new_ones(()).sub(y.abs(), alpha=1 / ctx.limit)
        return grads[0] * root * root, None


def rows_last(x: Tensor, params: Tensor) -> tuple[Tensor, Tensor]:
    """x as (n, rows) and params as (params, n, rows): a CPU vectorizes only the last axis."""
    return x.T.contiguous(), params.permute(2, 1, 0).contiguous()
