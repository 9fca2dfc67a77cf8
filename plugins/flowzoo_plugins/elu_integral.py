"""The integral of φ(N) in closed form, and its inverse, for φ = ELU + 1 and piecewise-linear N."""

import torch
from torch import Tensor

from flowzoo import Pieces


def phi(n: Tensor) -> Tensor:
    """ELU + 1, without the cancellation that `elu(n) + 1` suffers far below zero."""
    above = n.relu()
    return (n - above).exp() + above


def log_phi(n: Tensor) -> Tensor:
    above = n.relu()
    return n - above + above.log1p()


def mean_phi(n0: Tensor, n1: Tensor) -> Tensor:
    """The mean of φ while N runs in a line from n0 to n1.

    Below zero it is (e^n₁ − e^n₀) / (n₁ − n₀), and above zero 1 + (n₀ + n₁) / 2.
    """
    above0, above1 = n0.relu(), n1.relu()
    below0, below1 = n0 - above0, n1 - above1
    above = above0 + above1
    share_above = above / (above - below0 - below1).clamp(min=1e-12)
    gap = (below1 - below0).abs()
    # (1 − e^−gap) / gap and its gradient cancel for a small gap, so a series stands in there.
    small = 5e-3 if gap.dtype == torch.float64 else 0.15
    series = 1 - gap * (1 / 2 - gap * (1 / 6 - gap * (1 / 24 - gap / 120)))
    wide = -gap.clamp(min=small)
    decay = torch.where(gap < small, series, (wide.exp() - 1) / wide)
    mean_below = below0.maximum(below1).exp() * decay
    return torch.lerp(mean_below, 1 + above / 2, share_above)


def integrate(pieces: Pieces) -> Tensor:
    return (pieces.length * mean_phi(pieces.start, pieces.end)).sum(pieces.dim)


def solve(pieces: Pieces, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The t at which the integral reaches `target` ≥ 0, N(t), and the part of `target` left over.

    Something is left over only when the pieces run out, and then t is their end. No gradients.
    """
    length, start, end, dim = pieces
    last = length.shape[dim] - 1
    total = (length * mean_phi(start, end)).cumsum(dim)
    left_over = (target - total.select(dim, last)).clamp(min=0)
    k = (total < target.unsqueeze(dim)).sum(dim, keepdim=True).clamp(max=last)

    def of_piece(values: Tensor) -> Tensor:
        return values.gather(dim, k).squeeze(dim)

    def before_piece(sums: Tensor) -> Tensor:
        return (sums.gather(dim, (k - 1).clamp(min=0)) * (k > 0)).squeeze(dim)

    rest = target - before_piece(total)
    size, n0, n1 = of_piece(length), of_piece(start), of_piece(end)
    tiny = torch.finfo(size.dtype).tiny
    # φ has the antiderivative eⁿ below zero and 1 + n + n² / 2 above. It gains slope · rest.
    gained = phi(n0) + n0.relu().square() / 2 + (n1 - n0) / size.clamp(min=tiny) * rest
    n = torch.where(gained < 1, gained.clamp(min=tiny).log(), (2 * gained - 1).sqrt() - 1)
    n = n.clamp(n0.minimum(n1), n0.maximum(n1))
    within = (rest / mean_phi(n0, n).clamp(min=tiny)).minimum(size)
    beyond = left_over > 0
    within, n = torch.where(beyond, size, within), torch.where(beyond, n1, n)
    return before_piece(length.cumsum(dim)) + within, n, left_over
