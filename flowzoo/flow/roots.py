"""Inverting an increasing function that has no closed-form inverse."""

from collections.abc import Callable

import torch
from torch import Tensor

Increasing = Callable[[Tensor], tuple[Tensor, Tensor]]
"""x to f(x) and log f'(x), elementwise."""

MAX_STEPS = 200


def with_gradients(f: Increasing, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """A root, and log ∂x/∂y, with the gradients of the implicit function.

    Args:
        f, y: as in `find_root`.
        x: the root that it found.
    """
    value, log_slope = f(x)
    error = value - y
    # A Newton step of length zero, which carries the gradient (dy − df) / f'.
    x = x - (error - error.detach()) * torch.exp(-log_slope.detach())
    return x, -f(x)[1]


def find_root(f: Increasing, y: Tensor, start: Tensor | None = None) -> Tensor:
    """The x with f(x) = y, or NaN where there is none.

    This is Newton's method, in a bracket that starts as the whole line.

    Args:
        f: an increasing function of each value, which gives f(x) and log f'(x).
        y: the values to reach, of any shape.
        start: where to begin, if not at zero.
    """
    tolerance = torch.finfo(y.dtype).eps ** 0.75

    def unfinished(count: Tensor, *state: Tensor) -> Tensor:
        return (count < MAX_STEPS) & state[-1].any()

    def improve(
        count: Tensor, x: Tensor, low: Tensor, high: Tensor, previous: Tensor, active: Tensor
    ) -> tuple[Tensor, ...]:
        value, log_slope = f(x)
        error = value - y
        low, high = torch.where(error <= 0, x, low), torch.where(error >= 0, x, high)
        # A flat stretch asks for a huge step, so the reach grows with the distance come so far.
        reach = 2 + x * x
        step = (error * torch.exp(-log_slope)).nan_to_num().clamp(-reach, reach)
        close = tolerance * (1 + x.abs())
        width = high - low
        stalls = step.abs() > torch.minimum(previous / 2, width).maximum(close)
        step = torch.where(stalls & (width < torch.inf), x - (low + high) / 2, step)
        x = torch.where(active, x - step + 0 * error, x)  # a NaN from f must reach x
        previous = step.abs()
        return count + 1, x, low, high, previous, active & (previous > close)

    x = torch.zeros_like(y) if start is None else start
    state: tuple[Tensor, ...] = (
        y.new_zeros(()),
        x,
        x - torch.inf,
        x + torch.inf,
        x + torch.inf,
        y.isfinite(),
    )
    if torch.compiler.is_compiling():
        state = torch.while_loop(unfinished, improve, state)
    else:
        while unfinished(*state):
            state = improve(*state)
    x, active = state[1], state[-1]
    return torch.where(y.isfinite() & x.isfinite() & ~active, x, torch.nan)
