"""A soft bound, for the logarithms that a conditioner gives."""

import math
from typing import Any

import torch
from torch import Tensor

from flowzoo_plugins.numerics.elementary import by_hand

THOUSANDFOLD = math.log(1000)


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
