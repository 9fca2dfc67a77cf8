"""Fitting a flow to an unnormalized log-density, by the reverse KL divergence."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal

from flowzoo.errors import FlowzooError
from flowzoo.flow.flow import Flow

LogDensity = Callable[[Tensor], Tensor]

STARTS, START_SPREAD, START_STEPS, START_DRAWS = 32, 3.0, 200, 16
RELEVANT_NATS = 10.0
WIDENING = 2.5  # reverse KL narrows a flow readily, and widens it slowly
MOST_UNUSABLE = 0.05


class DensityFit(NamedTuple):
    """A flow, and what importance sampling with `draws` of its rows says of it.

    Attributes:
        ess: the effective sample size, (Σ w)² / Σ w² for the weights w = p̃(x) / q(x).
        log_z: the logarithm of the mean weight, which estimates log ∫ p̃.
    """

    flow: Flow
    ess: float
    draws: int
    log_z: float
    log_z_stderr: float


def _checked(log_density: LogDensity, x: Tensor) -> Tensor:
    values = log_density(x)
    if not isinstance(values, Tensor) or values.shape != (len(x),):
        got = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
        raise FlowzooError(
            f"log_density must give a tensor of shape ({len(x)},) for x of shape "
            f"{tuple(x.shape)}, not {got}."
        )
    return values


def _with_gradient(log_density: LogDensity, x: Tensor) -> tuple[Tensor, Tensor]:
    """log p̃ and its gradient. A row where either is not finite gets −∞ and no gradient."""
    x = x.detach().requires_grad_()
    with torch.enable_grad():
        values = _checked(log_density, x)
        if not values.requires_grad:
            raise FlowzooError("log_density must be differentiable: write it with torch.")
        (gradient,) = torch.autograd.grad(values.sum(), x)
    usable = values.isfinite() & gradient.isfinite().all(1)
    return values.detach().where(usable, -torch.inf), gradient.where(usable[:, None], 0)


def _require_finite(values: Tensor) -> None:
    if (share := (~values.isfinite()).double().mean()) > MOST_UNUSABLE:
        raise FlowzooError(
            f"log_density or its gradient is not finite at {share:.0%} of the points tried. It "
            "must be finite everywhere: write a bounded variable through exp or sigmoid, and add "
            "the log-Jacobian."
        )


def covering_gaussian(
    log_density: LogDensity, features: int, dtype: torch.dtype
) -> MultivariateNormal:
    """A Gaussian over the modes that several small ones climb to, from around the origin.

    Rprop fits each on fixed noise, and so finds a location or a scale of any size.
    """
    means = START_SPREAD * torch.randn(STARTS, 1, features, dtype=dtype)
    log_scales, noise = torch.full_like(means, -1), torch.randn(STARTS, START_DRAWS // 2, features)
    noise = torch.cat([noise, -noise], 1) / noise.square().mean(1, keepdim=True).sqrt()
    optimizer = torch.optim.Rprop([means, log_scales], 0.1, step_sizes=(1e-9, 1e9))
    for step in range(START_STEPS):
        offsets = log_scales.clamp_(-20, 20).exp() * noise
        values, gradient = _with_gradient(log_density, (means + offsets).flatten(0, 1))
        if not step:
            _require_finite(values)
        gradient = gradient.view_as(noise)
        means.grad = -gradient.mean(1, keepdim=True)
        log_scales.grad = -(gradient * offsets).mean(1, keepdim=True) - 1
        optimizer.step()
    bounds = values.view(STARTS, -1).mean(1) + log_scales.sum((1, 2))
    best = int(bounds.argmax())
    if log_scales[best].max() >= 19 or not bounds[best].isfinite():
        raise FlowzooError(
            "exp(log_density) has no finite integral, or is too wide. Check its sign."
        )
    if (torch.finfo(dtype).eps * means[best].abs() > 0.01 * log_scales[best].exp()).any():
        raise FlowzooError(
            f"The target is too narrow for its distance from zero to be resolved in {dtype}. "
            "Centre the variables, or pass dtype=torch.float64."
        )
    found = means[bounds >= bounds[best] - RELEVANT_NATS, 0].double()
    # For a Gaussian the gradient is linear in x, and its slopes are minus the precision.
    scale, noise = log_scales[best, 0].exp(), torch.randn(1024 + 4 * features, features)
    gradient = _with_gradient(log_density, means[best] + scale * noise)[1] * scale
    slopes = torch.linalg.lstsq(noise.double(), (gradient.mean(0) - gradient).double()).solution
    precisions, axes = torch.linalg.eigh((slopes + slopes.T) / 2)
    axes = scale[:, None] * axes / precisions.abs().clamp(1e-6, 1e6).sqrt()
    # Rprop crawls along a narrow valley, which one Newton step crosses.
    values, gradient = _with_gradient(log_density, found.to(means))
    moved = found + gradient.double() @ axes @ axes.T
    found = moved.where((_with_gradient(log_density, moved.to(means))[0] > values)[:, None], found)
    apart = found - found.mean(0)
    covariance = WIDENING**2 * axes @ axes.T + apart.T @ apart / len(found)
    return MultivariateNormal(found.mean(0), covariance)


def _draw(flow: Flow, count: int) -> tuple[Tensor, Tensor]:
    """Rows with gradients, and the flow's log-density there."""
    prior = flow.prior(None)
    if not prior.has_rsample:
        raise FlowzooError("This prior's samples have no gradient. Choose another, such as normal.")
    z = prior.rsample(torch.Size([count]))
    x, log_det = flow.layers.inverse(z.unflatten(1, flow.layers.output_shape))
    rows = flow.codec.decode(x)
    return rows, prior.log_prob(z) - log_det + flow.codec.encode(rows.detach())[1]


class ReverseKL:
    """log p̃(x) − log q(x) at the flow's own samples, whose mean training raises.

    For the first `annealing` steps, the target moves from `start` to p̃ along a geometric path,
    so that the flow keeps its hold on every mode that `start` covers.
    """

    def __init__(
        self, log_density: LogDensity, start: MultivariateNormal | None = None, annealing: int = 0
    ) -> None:
        self.log_density, self.start, self.annealing = log_density, start, annealing

    def __call__(self, flow: Flow, count: int, step: int) -> Tensor:
        rows, log_q = _draw(flow, count)
        values, gradient = _with_gradient(self.log_density, rows.to(flow.dtype))
        _require_finite(values)
        target = values.nan_to_num(neginf=0) + ((rows - rows.detach()) * gradient).sum(1)
        if self.start is not None and step < self.annealing:
            start = self.start.log_prob(rows.cpu()).to(rows.device)
            target = torch.lerp(start, target, ((step + 1) / self.annealing) ** 3)
        return (target - log_q).where(values.isfinite(), 0)


@torch.no_grad()
def assess(flow: Flow, log_density: LogDensity, draws: int) -> DensityFit:
    parts = []
    for start in range(0, draws, size := min(4096, flow.chunk_rows)):
        rows, log_q = _draw(flow, min(size, draws - start))
        parts.append(_checked(log_density, rows.to(flow.dtype)) - log_q)
    _require_finite(log_w := torch.cat(parts).double())
    log_w = log_w.nan_to_num(-torch.inf, torch.inf, -torch.inf)
    ess = float(log_w.softmax(0).square().sum().reciprocal())
    if ess < draws / 50:
        warnings.warn(
            f"The effective sample size is only {ess:.0f} of {draws:,}, so log Z is not reliable. "
            "Train for more steps, and check that the target has a finite integral.",
            stacklevel=1,
        )
    log_z = float(log_w.logsumexp(0)) - math.log(draws)
    return DensityFit(flow, ess, draws, log_z, math.sqrt(max(0, 1 / ess - 1 / draws)))
