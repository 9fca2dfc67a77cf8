"""The flow that follows an annealed sampler's particles, and proposes their moves."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from flowzoo.config.settings import OptimSettings
from flowzoo.flow.flow import Flow
from flowzoo.inference.marginals import Marginals
from flowzoo.inference.weights import resample
from flowzoo.training.optimizers import make_optimizer

BATCH = 256
MOST_GRADIENT = 5.0
# With more features there are more weights for as few particles, and so more noise to learn.
FEATURES_AT_FULL_RATE, DECAY_PER_FEATURE = 6, 0.04
CHANCE_CORRELATION = 5.0  # over the root of the number of points
RIDGE = 1e-9


class Guide:
    """A flow with a standard normal prior, behind a whitening and normal marginals.

    The particles shrink by orders of magnitude, which those two follow at once. What is left to
    the flow changes slowly, so a few steps at each stage are enough. They are taken here, since a
    `Trainer` would cost more to start.
    """

    def __init__(self, flow: Flow, settings: OptimSettings) -> None:
        self.flow = flow
        decay = DECAY_PER_FEATURE * flow.features
        self.optimizer = make_optimizer(flow, replace(settings, weight_decay=decay))
        slowing = min(1, FEATURES_AT_FULL_RATE / flow.features)
        self.rates = [slowing * group["lr"] for group in self.optimizer.param_groups]
        self.centre = torch.zeros(flow.features, dtype=torch.float64)
        self.axes = torch.eye(flow.features, dtype=torch.float64)
        self.marginals = Marginals(torch.randn(BATCH, flow.features, dtype=torch.float64))

    def follow(self, u: Tensor, log_w: Tensor, steps: int, particles: int) -> None:
        """Fit all three to weighted points, which are the paths of so many `particles`."""
        chosen = u[resample(log_w, steps * BATCH)]
        self._whiten_anew(chosen, particles)
        self.marginals = Marginals(self._white(chosen))
        self.train(u, log_w, steps)

    def train(self, u: Tensor, log_w: Tensor, steps: int) -> None:
        """Fit the flow alone, by maximum likelihood. It learns fine detail only on still ground."""
        normal = self.marginals.forward(self._white(u))[0][resample(log_w, steps * BATCH)]
        self.flow.train()
        for step, batch in enumerate(normal.split(BATCH)):
            for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
                group["lr"] = rate * (1 - step / steps)
            self.optimizer.zero_grad()
            with torch.enable_grad():
                self.flow.density(self.flow.cast(batch)).mean().neg().backward()
            if torch.nn.utils.clip_grad_norm_(self.flow.parameters(), MOST_GRADIENT).isfinite():
                self.optimizer.step()
        self.flow.eval()

    def encode(self, u: Tensor) -> tuple[Tensor, Tensor]:
        """z, and the log-density of u."""
        normal, log_slope = self.marginals.forward(self._white(u))
        z, log_det = self._in_chunks(self.flow.layers, normal)
        return z, self._log_prob(z, log_det + log_slope)

    def decode(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """u, and its log-density."""
        normal, log_det = self._in_chunks(self.flow.layers.inverse, z)
        white, log_slope = self.marginals.inverse(normal)
        return self.centre + white @ self.axes.T, self._log_prob(z, -log_det - log_slope)

    @torch.no_grad()
    def _in_chunks(self, layers: Callable[..., Any], points: Tensor) -> tuple[Tensor, Tensor]:
        parts = [*map(layers, self.flow.cast(points).split(self.flow.chunk_rows))]
        images, log_det = (torch.cat(column).double() for column in zip(*parts, strict=True))
        return images, log_det

    def _log_prob(self, z: Tensor, log_det: Tensor) -> Tensor:
        log_prior = -(z.square() + math.log(math.tau)).sum(1) / 2
        log_prob = log_prior + log_det - self.axes.diagonal().log().sum()
        return log_prob.nan_to_num(-torch.inf, neginf=-torch.inf)

    def _white(self, u: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.axes, (u - self.centre).T, upper=False).T

    def _whiten_anew(self, u: Tensor, particles: int) -> None:
        """Correlations that chance explains stay, or their noise would blur what the flow knows."""
        self.centre = u.mean(0)
        white = self._white(u)
        covariance = white.T @ white / len(u)
        covariance += (RIDGE * covariance.diagonal() + RIDGE**2).diag()
        spread = covariance.diagonal().sqrt()
        clear = covariance.abs() >= CHANCE_CORRELATION / math.sqrt(particles) * spread.outer(spread)
        factor, failed = torch.linalg.cholesky_ex(covariance * clear.fill_diagonal_(True))
        self.axes = self.axes @ (torch.linalg.cholesky(covariance) if failed else factor)
