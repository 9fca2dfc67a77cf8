"""A user's log-density, checked, as the target of an objective that needs its gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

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
            "must be finite everywhere to be trained on: give bounds, or write a bounded variable "
            "through exp or sigmoid and add the log-Jacobian."
        )


@dataclass
class Target:
    """log p̃ at rows in `dtype`, with its gradient; −∞ where either is not finite."""

    log_density: LogDensity
    dtype: torch.dtype

    def __call__(self, rows: Tensor, step: int) -> Tensor:
        values, gradient = with_gradient(self.log_density, rows.to(self.dtype))
        require_finite(values)
        target = values.nan_to_num(neginf=0) + ((rows - rows.detach()) * gradient).sum(1)
        return target.where(values.isfinite(), -torch.inf)
