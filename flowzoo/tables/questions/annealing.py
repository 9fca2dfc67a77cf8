"""Importance sampling that adapts and anneals until each row has enough effective draws."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.tables.questions.boxes import Boxes
from flowzoo.tables.questions.line import FIRST_POINTS, summed
from flowzoo.tables.questions.mixtures import Mixture

ROUNDS = [(256, 0), (256, 0), (512, 0), (1024, 0), (1024, 0), (512, 8), (512, 32), (1024, 128)]
"""The draws and the annealing steps of each."""
MOST_DRAWS = max(draws for draws, _ in ROUNDS)
ENOUGH_ANNEALED, LEAST_SURE = 150, 60  # effective draws
LIKE_A_LINE = 1e5  # so many draws are about as exact as a sum along one coordinate
UNTRUSTED = 16  # a round with so few effective draws has likely missed its heaviest ones
ACCEPTED, FIRST_STRIDE = 0.3, 0.5
POWERS, LEAST_ADAPTED = 24, 32
FLOOR = -1e200


class Found(NamedTuple):
    """For some `rows` of the boxes: weighted points, and the integral of the density."""

    rows: Tensor
    points: Tensor
    weights: Tensor
    log_prob: Tensor
    sure: Tensor
    proposal: Mixture


def effective(weights: Tensor) -> Tensor:
    """Kish's sample size, of weights that sum to one."""
    return 1 / weights.square().sum(-1)


class Walkers:
    """Points that move by Crank–Nicolson steps within their own component of the proposal.

    Such a step leaves the proposal as it is, so its size need not shrink with the dimension
    (Cotter et al. 2013, arXiv 1202.0709).
    """

    def __init__(self, boxes: Boxes, proposal: Mixture, points: Tensor) -> None:
        self.boxes, self.proposal, self.points = boxes, proposal, points
        self.parts, self.log_ratio = self._measured(points)
        self.stride = points.new_full((len(points), 1, 1), FIRST_STRIDE)

    def _measured(self, points: Tensor) -> tuple[Tensor, Tensor]:
        parts = self.proposal.parts(points)
        return parts, (self.boxes.log_prob(points) - parts.logsumexp(1)).clamp(min=FLOOR)

    def move(self, power: float) -> None:
        """One Metropolis step for the proposal times (density / proposal) to this power."""
        totals, chance = self.parts.softmax(1).cumsum(1), torch.rand_like(self.log_ratio)
        means, offsets = self.proposal.around((totals[:, :-1] < chance[:, None]).sum(1))
        kept = (1 - self.stride.square()).sqrt()
        points = means + kept * (self.points - means) + self.stride * offsets
        parts, log_ratio = self._measured(points)
        taken = torch.rand_like(log_ratio).log() < power * (log_ratio - self.log_ratio)
        self.points = points.where(taken[..., None], self.points)
        self.parts = parts.where(taken[:, None], self.parts)
        self.log_ratio = log_ratio.where(taken, self.log_ratio)
        surplus = taken.double().mean(1)[:, None, None] - ACCEPTED
        self.stride = (self.stride * (2 * surplus).exp()).clamp(max=1)

    def annealed(self, steps: int) -> Tensor:
        """The log-weights after moving toward the density (Neal 2001, arXiv physics/9803008)."""
        log_weights, reached = torch.zeros_like(self.log_ratio), 0.0
        for step in range(1, steps + 2):
            power = (step / (steps + 1)) ** 2
            log_weights += (power - reached) * self.log_ratio
            if (reached := power) < 1:
                self.move(power)
        return log_weights


def _adapted(walkers: Walkers, log_weights: Tensor) -> Mixture:
    """The proposal moved toward the density, as far as the weights have enough draws to show."""
    powers = 2.0 ** -torch.arange(POWERS, device=log_weights.device)
    tempered = (log_weights[:, None] * powers[:, None]).softmax(2)
    too_few = (effective(tempered[:, :-1]) < LEAST_ADAPTED).sum(1)
    weights = tempered[torch.arange(len(tempered), device=too_few.device), too_few]
    counts = walkers.parts.softmax(1) * (weights * effective(weights)[:, None])[:, None]
    # A covariance has about k² / 2 parameters, and fewer draws than that would only add noise.
    return walkers.proposal.refitted(walkers.points, counts, 2 + walkers.points.shape[2] ** 2 / 2)


def explore(boxes: Boxes, proposal: Mixture, wanted: int) -> Iterator[Found]:
    """The rows as they reach `wanted` effective draws. Each round counts by its own number."""
    rows = torch.arange(len(boxes), device=boxes.free.device)
    if proposal.means.shape[2] == 1:
        points, masses, sure = summed(boxes, proposal.sample(FIRST_POINTS))
        weights = masses.clamp(min=FLOOR).softmax(1) * LIKE_A_LINE
        yield Found(rows, points, weights, masses.logsumexp(1), sure, proposal)
        return
    pool: list[tuple[Tensor, ...]] = []
    for turn, (count, steps) in enumerate(ROUNDS):
        walkers = Walkers(boxes, proposal, proposal.sample(count))
        log_weights = walkers.annealed(steps)
        size = effective(log_weights.softmax(1))
        size = (size - UNTRUSTED).maximum(size / count)
        size = size.where(log_weights.amax(1) > FLOOR / 2, 1 / count)[:, None]
        log_prob = log_weights.logsumexp(1, keepdim=True) - math.log(count)
        pool.append((walkers.points, log_weights.softmax(1) * size, log_prob + size.log(), size))
        points, weights, log_probs, sizes = (torch.cat(part, 1) for part in zip(*pool, strict=True))
        total = sizes.sum(1)
        done = total >= (min(wanted, ENOUGH_ANNEALED) if steps else wanted)
        done |= turn == len(ROUNDS) - 1
        if done.any():
            log_prob = (log_probs.logsumexp(1) - total.log())[done]
            log_prob = log_prob.masked_fill(log_prob < FLOOR / 2, -math.inf)
            sure = total[done] >= LEAST_SURE
            yield Found(rows[done], points[done], weights[done], log_prob, sure, proposal.of(done))
        if done.all():
            return
        rows, boxes, proposal = rows[~done], boxes[~done], _adapted(walkers, log_weights).of(~done)
        pool = [tuple(part[~done] for part in earlier) for earlier in pool]
