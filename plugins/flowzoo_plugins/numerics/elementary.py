"""Functions written through exp and log, since torch's own take ten times as long on a CPU."""

import math
from typing import Any

import torch
from torch import Tensor

REACH = 1e4
_in_torch_func = getattr(torch._C, "_are_functorch_transforms_active", None)


def by_hand() -> bool:
    """Whether a hand-written backward pass may run. The compiler and `torch.func` derive theirs.

    Only a private function tells whether `torch.func` is at work. Without it, autograd does all.
    """
    if torch.compiler.is_compiling() or _in_torch_func is None:
        return False
    return not _in_torch_func()


def log1p(x: Tensor) -> Tensor:
    """The second term makes up for the rounding of 1 + x."""
    rounded = 1 + x
    return rounded.log().addcdiv(x.detach() - (rounded.detach() - 1), rounded.detach())


def elu(x: Tensor) -> Tensor:
    above = x.relu()
    return (x - above).exp() + (above - 1)


def asinh(u: Tensor) -> tuple[Tensor, Tensor]:
    """The value and the log-slope. Beyond ±`REACH` it goes on in a line."""
    if u.requires_grad and torch.is_grad_enabled() and by_hand():
        return _Asinh.apply(u)
    inside = u.clamp(-REACH, REACH)
    sign = sign_of(u)
    square = inside * inside
    root = (1 + square).sqrt()
    y = sign * log1p((square / (1 + root)).addcmul(inside, sign))
    return y.addcdiv(u - inside, root), -root.log()


class _Asinh(torch.autograd.Function):
    """The backward pass in eight operations, where autograd takes forty."""

    @staticmethod
    def forward(ctx: Any, u: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(u)
        return asinh(u)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensor:
        (u,), (of_value, of_log_slope) = ctx.saved_tensors, grads
        inside = u.clamp(-REACH, REACH)
        slope = (1 + inside * inside).rsqrt()
        bend = inside * slope * (u == inside)
        return of_value.addcmul(of_log_slope, bend, value=-1) * slope


def sinh(y: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of `asinh`, and its log-slope."""
    inside = y.clamp(-math.asinh(REACH), math.asinh(REACH))
    growth = inside.exp()
    slope = (growth + growth.reciprocal()) / 2
    return (inside.tanh() + (y - inside)) * slope, slope.log()


def sign_of(x: Tensor) -> Tensor:
    """±1 and never 0, so that the slope at zero comes out right."""
    return x.new_ones(()).copysign(x.detach())
