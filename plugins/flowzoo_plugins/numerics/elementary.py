"""Functions written through exp and log, since torch's own take ten times as long on a CPU."""

import math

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
    """log(1 + x). The second term makes up for the rounding of 1 + x.

    Args:
        x: values above −1.
    """
    rounded = 1 + x
    return rounded.log().addcdiv(x.detach() - (rounded.detach() - 1), rounded.detach())


def elu(x: Tensor) -> Tensor:
    """x above zero, and eˣ − 1 below.

    Args:
        x: any values.
    """
    above = x.relu()
    return (x - above).exp() + (above - 1)


def asinh(u: Tensor) -> tuple[Tensor, Tensor]:
    """log(u + √(1 + u²)), and its log-slope.

    Args:
        u: any values. Beyond ±`REACH` the function goes on in a line.
    """
    inside = u.clamp(-REACH, REACH)
    sign = sign_of(u)
    square = inside * inside
    root = (1 + square).sqrt()
    y = sign * log1p((square / (1 + root)).addcmul(inside, sign))
    return y.addcdiv(u - inside, root), -root.log()


def sinh(y: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse of `asinh`, and its log-slope.

    Args:
        y: any values.
    """
    inside = y.clamp(-math.asinh(REACH), math.asinh(REACH))
    growth = inside.exp()
    slope = (growth + growth.reciprocal()) / 2
    return (inside.tanh() + (y - inside)) * slope, slope.log()


def sign_of(x: Tensor) -> Tensor:
    """±1 and never 0, so that the slope at zero comes out right.

    Args:
        x: any values. No gradient reaches them.
    """
    return x.new_ones(()).copysign(x.detach())
