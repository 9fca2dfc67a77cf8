"""A user's log-density, checked, as the target of a fit without data."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import Distribution

from flowzoo.errors import FlowzooError

LogDensity = Callable[[Tensor], Tensor]
MOST_UNUSABLE = 0.05


def checked_values(log_density: LogDensity, x: Tensor) -> Tensor:
    values = log_density(x)
    if not isinstance(values, Tensor) or values.shape != (len(x),):
        got = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
        raise FlowzooError(
            f"log_density must give a tensor of shape ({len(x)},) for x of shape "
            f"{tuple(x.shape)}, not {got}."
        )
    return values


def with_gradient(log_density: LogDensity, x: Tensor) -> tuple[Tensor, Tensor]:
    """log p̃ and its gradient. A row where either is not finite gets −∞ and no gradient."""
    x = x.detach().requires_grad_()
    with torch.enable_grad():
        values = checked_values(log_density, x)
        if not values.requires_grad:
            raise FlowzooError("log_density must be differentiable: write it with torch.")
        (gradient,) = torch.autograd.grad(values.sum(), x)
    usable = values.isfinite() & gradient.isfinite().all(1)
    return values.detach().where(usable, -torch.inf), gradient.where(usable[:, None], 0)


def require_finite(values: Tensor) -> None:
    if (share := (~values.isfinite()).double().mean()) > MOST_UNUSABLE:
        raise FlowzooError(
            f"log_density or its gradient is not finite at {share:.0%} of the points tried. It "
            "must be finite everywhere: write a bounded variable through exp or sigmoid, and add "
            "the log-Jacobian."
        )


@dataclass
class Target:
    """log p̃ at rows in `dtype`, with its gradient; −∞ where either is not finite.

    For the first `annealing` steps it moves from `start` to p̃ along a geometric path, so that
    the flow keeps its hold on every mode that `start` covers.
    """

    log_density: LogDensity
    dtype: torch.dtype
    start: Distribution | None = None
    annealing: int = 0

    def __call__(self, rows: Tensor, step: int) -> Tensor:
        values, gradient = with_gradient(self.log_density, rows.to(self.dtype))
        require_finite(values)
        target = values.nan_to_num(neginf=0) + ((rows - rows.detach()) * gradient).sum(1)
        if self.start is not None and step < self.annealing:
            start = self.start.log_prob(rows.cpu()).to(rows.device)
            target = torch.lerp(start, target, ((step + 1) / self.annealing) ** 3)
        return target.where(values.isfinite(), -torch.inf)
