"""Sequential Monte Carlo from a broad start to the target, along start^(1 − β) · target^β."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from flowzoo.inference.calling import Density
from flowzoo.inference.guide import Guide
from flowzoo.inference.students import Students
from flowzoo.inference.weights import bearable_power, resample

WIDENINGS = (3.0, 1.5, 1.0, 0.5)  # of the peaks; the later ones are for a target that is often −∞
LEAST_FINITE_SHARE = 0.05
START_FREEDOM, RIDGE = 10.0, 1e-12
EFFECTIVE_SHARE = 0.5
MOST_STAGES = 200
PARTICLES_PER_STEP = 128  # so the guide takes 8 steps at each stage for 1024 particles
SETTLING_STAGES = 3  # at β = 1 the guide takes as many steps as in so many stages
KEPT_MOVES = 4
LEAST_MOVES, MOST_MOVES = 2, 12
WANTED_ACCEPTANCE = 0.4
LEAST_SHARE, LEAST_CHANGE = 1e-8, 0.2

Tempered = Callable[[Tensor, Tensor], Tensor]
"""A stage's log-density, from points and the target's log-density at them."""


def anneal(density: Density, peaks: Students, guide: Guide, particles: int) -> None:
    """Lead `guide` to the target. Each stage weighs, trains the guide, resamples and moves."""
    start, u, log_p = _broad_start(density, peaks, particles)
    steps, beta, mover = max(2, particles // PARTICLES_PER_STEP), 0.0, Mover(density, guide)

    def log_start(u: Tensor) -> Tensor:
        return start.log_probs(u)[:, 0]

    def tempered(u: Tensor, log_p: Tensor) -> Tensor:
        return beta * log_p + (1 - beta) * log_start(u)

    for stage in range(1, MOST_STAGES + 1):
        log_w = (1 - beta) * (log_p - log_start(u))
        power = float(bearable_power(log_w, EFFECTIVE_SHARE)) if stage < MOST_STAGES else 1
        beta += power * (1 - beta)
        guide.follow(u, power * log_w, steps, particles)
        chosen = resample(power * log_w, particles)
        u, log_p = mover.mix(u[chosen], log_p[chosen], tempered)
        if power == 1:
            break
    guide.follow(u, torch.zeros_like(log_p), SETTLING_STAGES * steps, particles)


def _broad_start(density: Density, peaks: Students, count: int) -> tuple[Students, Tensor, Tensor]:
    """A t over all the peaks and the whole of every closed range, with its draws and values."""
    box, centre = density.box, peaks.centres.mean(0)
    apart = peaks.centres - centre
    within, between = (peaks.axes @ peaks.axes.mT).mean(0), apart.T @ apart / len(peaks)
    # A few peaks span few directions, and other modes may lie off those.
    between = (between + between.diagonal().diag()) / 2
    covering, is_open = within + between, ~box.closed
    # Between two bounds, a standard normal is uniform.
    whole = WIDENINGS[0] ** 2 * covering * is_open.outer(is_open)
    whole += (box.closed * centre.square().clamp(min=1)).diag()
    options = [(centre * is_open, whole), *((centre, w**2 * covering) for w in WIDENINGS)]
    for middle, covariance in options:
        covariance = covariance + RIDGE * covariance.diagonal().diag()
        start = Students(middle[None], torch.linalg.cholesky(covariance)[None], START_FREEDOM)
        u = start.sample([count])
        log_p = density(u)
        if log_p.isfinite().double().mean() >= LEAST_FINITE_SHARE:
            return start, u, log_p
    # The support is in small, distant pieces, or is very thin. The best peak is in one of them.
    start = Students(peaks.centres[:1], peaks.axes[:1], START_FREEDOM)
    u = start.sample([count])
    return start, u, density(u)


class Mover:
    """Metropolis moves in the guide's latent space, each of which draws a share of z anew.

    Half of them shift every coordinate a little (preconditioned Crank–Nicolson), and the others
    replace a few coordinates, which can jump between modes. With a share of 1 both are fresh
    draws from the guide. The share follows the rate of acceptance.
    """

    def __init__(self, density: Density, guide: Guide) -> None:
        self.density, self.guide, self.share = density, guide, 1.0

    def mix(
        self,
        u: Tensor,
        log_p: Tensor,
        tempered: Tempered = lambda _, log_p: log_p,
        most: int = MOST_MOVES,
    ) -> tuple[Tensor, Tensor]:
        """Move until the points have been renewed about once, and return their last few states."""
        z, log_q = self.guide.encode(u)
        log_w, renewed = tempered(u, log_p) - log_q, 0.0
        states: deque[tuple[Tensor, Tensor]] = deque(maxlen=KEPT_MOVES)
        for move in range(1, most + 1):
            shares = self._shares(z)
            new_z = (1 - shares).sqrt() * z + shares.sqrt() * torch.randn_like(z)
            new_u, log_q = self.guide.decode(new_z)
            new_log_p = self.density(new_u)
            new_log_w = tempered(new_u, new_log_p) - log_q
            taken = torch.rand_like(log_w).log() < new_log_w - log_w
            z, u = new_z.where(taken[:, None], z), new_u.where(taken[:, None], u)
            log_p, log_w = new_log_p.where(taken, log_p), new_log_w.where(taken, log_w)
            states.append((u, log_p))
            change = (float(taken.double().mean()) / WANTED_ACCEPTANCE) ** 2
            self.share = min(1, max(LEAST_SHARE, self.share * max(LEAST_CHANGE, change)))
            renewed += float((shares.mean(1) * taken).mean())
            if renewed >= 1 and move >= LEAST_MOVES:
                break
        return torch.cat([u for u, _ in states]), torch.cat([log_p for _, log_p in states])

    def _shares(self, z: Tensor) -> Tensor:
        count, features = z.shape
        share = (self.share * torch.randn_like(z[:, :1]).exp()).clamp(max=1)
        replaced = (torch.rand_like(z) < share).scatter(
            1, torch.randint(features, (count, 1)), True
        )
        return torch.where(torch.rand(count, 1) < 0.5, share, replaced.to(z.dtype))
