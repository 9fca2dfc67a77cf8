"""The integral of φ(N) in closed form, and its inverse, for φ = ELU + 1 and piecewise-linear N."""

from typing import Any

import torch
from torch import Tensor

from flowzoo import Pieces
from flowzoo_plugins.numerics.elementary import by_hand

LEAST_SPAN = 1e-12  # stands in for |n₀| + |n₁| where both are zero
DECAYED = 30  # beyond this gap, e^−gap is lost beside 1
SERIES_GAP_FLOAT32, SERIES_GAP_FLOAT64 = 0.15, 5e-3  # below these, a series gives the gradient


def phi(n: Tensor) -> Tensor:
    """ELU + 1, without the cancellation that `elu(n) + 1` suffers far below zero.

    Args:
        n: values of N.
    """
    above = n.relu()
    return (n - above).exp() + above


def log_phi(n: Tensor) -> Tensor:
    """log φ(n): n below zero, and log(1 + n) above.

    Args:
        n: values of N.
    """
    above = n.relu()
    return n - above + (1 + above).log()


def mean_phi(n0: Tensor, n1: Tensor) -> Tensor:
    """The mean of φ while N runs in a line from n0 to n1.

    Below zero it is (e^n₁ − e^n₀) / (n₁ − n₀), and above zero 1 + (n₀ + n₁) / 2.

    Args:
        n0, n1: N at the start and at the end of each piece.
    """
    above0, above1 = n0.relu(), n1.relu()
    below0, below1 = n0 - above0, n1 - above1
    above = above0 + above1
    share_above = above / (above - below0 - below1).clamp(min=LEAST_SPAN)
    mean_below = below0.maximum(below1).exp() * _mean_decay((below1 - below0).abs())
    return torch.lerp(mean_below, above.lerp(above.new_full((), 2), 0.5), share_above)


def _mean_decay(gap: Tensor) -> Tensor:
    """(1 − e^−gap) / gap, which cancels for a small gap."""
    # Dividing by the logarithm of the rounded exponential cancels its rounding too.
    whole = gap.detach()
    near = whole.clamp(max=DECAYED)
    decay = near.neg().exp_().clamp_max_(1 - torch.finfo(gap.dtype).eps / 2)
    value = (decay - 1).div_(decay.log().add_(near - whole))
    if not torch.is_grad_enabled():
        return value
    # That form's gradient still cancels, so a series gives the gradient there.
    small = SERIES_GAP_FLOAT64 if gap.dtype == torch.float64 else SERIES_GAP_FLOAT32
    series = 1 - gap * (1 / 2 - gap * (1 / 6 - gap * (1 / 24 - gap / 120)))
    wide = -gap.clamp(min=small)
    smooth = torch.where(gap < small, series, (wide.exp() - 1) / wide)
    return value + (smooth - smooth.detach())


class _MeanPhi(torch.autograd.Function):
    """`mean_phi` for training: its gradient in closed form, which keeps three tensors."""

    @staticmethod
    def forward(ctx: Any, n0: Tensor, n1: Tensor) -> Tensor:
        ctx.save_for_backward(n0, n1, mean := mean_phi(n0, n1))
        return mean

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, ...]:
        """∂mean/∂n₁ = (φ(n₁) − mean) / (n₁ − n₀), which gives way to φ′ / 2 as the ends meet."""
        (grad,), (n0, n1, mean) = grads, ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative is wanted, which only autograd gives
            return torch.func.vjp(mean_phi, n0, n1)[1](grad)
        gap, floor = n1 - n0, 16 * torch.finfo(mean.dtype).eps
        limit, weight = mean.clamp(max=1).mul_(floor / 2), grad / (gap * gap).add_(floor)
        return (
            limit.addcmul(mean - phi(n0), gap).mul_(weight),
            limit.addcmul(phi(n1) - mean, gap).mul_(weight),
        )


def integrate(pieces: Pieces, training: bool = False) -> Tensor:
    """∫ φ(N(t)) dt over all the pieces.

    Args:
        pieces: the linear pieces of N.
        training: allow the gradient in closed form, which is faster and less exact.
    """
    mean = _MeanPhi.apply if training and by_hand() else mean_phi
    return (pieces.length * mean(pieces.start, pieces.end)).sum(pieces.dim)


def solve(pieces: Pieces, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The t at which the integral reaches `target` ≥ 0, N(t), and the part of `target` left over.

    Something is left over only when the pieces run out, and then t is their end. No gradients.

    Args:
        pieces: the linear pieces of N.
        target: the integral to reach, shaped like the pieces without their axis.
    """
    length, start, end, dim = pieces
    tiny, last = torch.finfo(length.dtype).tiny, length.shape[dim] - 1
    mass = length * mean_phi(start, end)
    # Numbers 0 and 1 stand for truth values, which a CPU takes ten times as long over.
    passed = (target.unsqueeze(dim) - mass.cumsum(dim)).sign_().relu_()
    beyond = passed.select(dim, last)
    k = passed.sum(dim, keepdim=True).long().clamp_(0, last)
    size, n0, n1 = (values.gather(dim, k).squeeze(dim) for values in (length, start, end))
    rest = (target - (passed * mass).sum(dim)).relu_()
    left_over = rest * beyond
    n0, rest = n0.lerp(n1, beyond), rest - left_over
    # φ has the antiderivative eⁿ below zero and 1 + n + n² / 2 above. It gains slope · rest.
    above = n0.relu()
    gained = phi(n0).addcmul_(above, above, value=0.5)
    gained.addcmul_((n1 - n0).div_(size.clamp_(min=tiny)), rest)
    one = gained.new_ones(())
    root = gained.clamp(min=1).mul_(2).sub_(one).sqrt_().sub_(one)
    n = gained.clamp_(tiny, 1).log_().add_(root).maximum(n0.minimum(n1)).minimum(n0.maximum(n1))
    within = (rest / mean_phi(n0, n).clamp_(min=tiny)).minimum(size)
    return (passed * length).sum(dim).add_(within), n, left_over
