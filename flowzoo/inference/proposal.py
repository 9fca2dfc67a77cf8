"""What one repeat of the sampler ends with: a density that is close to the target."""

import torch
from torch import Tensor

from flowzoo.inference.calling import Density
from flowzoo.inference.guide import Guide
from flowzoo.inference.students import Students
from flowzoo.inference.weights import bearable_power, effective_size

TAIL_FREEDOM = 1.0
GUIDE_SHARE, TAIL_SHARE, PEAKS_SHARE = 0.6, 0.1, 0.3  # before `refine`
KEPT_SHARE = 0.1  # of those first shares, so that no part drops out by chance
BALANCING_STEPS = 30
DRAWS_PER_PARTICLE, DRAWS_PER_STEP = 4, 192
EFFECTIVE_SHARE = 0.2  # of the draws, to which their weights are tempered for training
MOST_REFINEMENTS, GOOD_ENOUGH = 6, 0.3


class Proposal:
    """A mixture of the guide, a Cauchy over it, and a t on each peak.

    The peaks hold the modes that annealing lost. The Cauchy bounds the weights in the tails.
    """

    def __init__(self, guide: Guide, peaks: Students) -> None:
        self.guide, self.peaks = guide, peaks
        self.tail = Students(guide.centre[None], guide.axes[None], TAIL_FREEDOM)
        shares = [GUIDE_SHARE, TAIL_SHARE, *[PEAKS_SHARE / len(peaks)] * len(peaks)]
        self.shares = self.first_shares = torch.tensor(shares, dtype=torch.float64)

    def sample(self, count: int) -> Tensor:
        parts = self.shares.multinomial(count, replacement=True)
        guided, far, *peaked = parts.bincount(minlength=len(self.shares)).tolist()
        u = [self.tail.sample([far]), self.peaks.sample(peaked)]
        if guided:
            u.append(self.guide.decode(torch.randn(guided, len(self.guide.centre)))[0])
        return torch.cat(u)

    def log_prob(self, u: Tensor) -> Tensor:
        return (self._log_probs(u) + self.shares.log()).logsumexp(1)

    def refine(self, density: Density, particles: int) -> None:
        """Adaptive importance sampling: fit the shares and the guide to new weighted draws.

        In many dimensions the guide has learned its few particles by heart, and needs fresh ones.
        """
        count = DRAWS_PER_PARTICLE * particles
        for refinement in range(MOST_REFINEMENTS + 1):
            u = self.sample(count)
            log_probs = self._log_probs(u)
            log_w = density(u) - (log_probs + self.shares.log()).logsumexp(1)
            if not log_w.isfinite().any():
                return
            tempered = bearable_power(log_w, EFFECTIVE_SHARE) * log_w
            self._balance(log_probs, tempered)
            if refinement == MOST_REFINEMENTS or effective_size(log_w) >= GOOD_ENOUGH * count:
                return
            self.guide.train(u, tempered, max(2, count // DRAWS_PER_STEP))

    def _balance(self, log_probs: Tensor, log_w: Tensor) -> None:
        """Expectation–maximization of the shares alone."""
        weights, relative, shares = log_w.softmax(0), log_probs.softmax(1), self.first_shares
        for _ in range(BALANCING_STEPS):
            shares = shares * ((weights / (relative @ shares).clamp(min=1e-300)) @ relative)
        self.shares = torch.lerp(shares / shares.sum(), self.first_shares, KEPT_SHARE)

    def _log_probs(self, u: Tensor) -> Tensor:
        guided = self.guide.encode(u)[1][:, None]
        return torch.cat([guided, self.tail.log_probs(u), self.peaks.log_probs(u)], 1)
