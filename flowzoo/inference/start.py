"""Where a flow starts that is fitted to a log-density."""

import torch
from torch.distributions import MultivariateNormal

from flowzoo.errors import FlowzooError
from flowzoo.training.target import LogDensity, require_finite, with_gradient

STARTS, START_SPREAD, START_STEPS, START_DRAWS = 32, 3.0, 200, 16
RELEVANT_NATS = 10.0
WIDENING = 2.5  # reverse KL narrows a flow readily, and widens it slowly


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
        values, gradient = with_gradient(log_density, (means + offsets).flatten(0, 1))
        if not step:
            require_finite(values)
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
    gradient = with_gradient(log_density, means[best] + scale * noise)[1] * scale
    slopes = torch.linalg.lstsq(noise.double(), (gradient.mean(0) - gradient).double()).solution
    precisions, axes = torch.linalg.eigh((slopes + slopes.T) / 2)
    axes = scale[:, None] * axes / precisions.abs().clamp(1e-6, 1e6).sqrt()
    # Rprop crawls along a narrow valley, which one Newton step crosses.
    values, gradient = with_gradient(log_density, found.to(means))
    moved = found + gradient.double() @ axes @ axes.T
    found = moved.where((with_gradient(log_density, moved.to(means))[0] > values)[:, None], found)
    apart = found - found.mean(0)
    covariance = WIDENING**2 * axes @ axes.T + apart.T @ apart / len(found)
    return MultivariateNormal(found.mean(0), covariance)
