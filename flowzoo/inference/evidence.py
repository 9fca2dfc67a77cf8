"""log Z and corrected samples, from the proposals of independent repeats."""

import math
import statistics
from dataclasses import dataclass, field

import torch
from scipy import stats
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.inference.annealing import Mover
from flowzoo.inference.calling import Density
from flowzoo.inference.modes import Mode, find_modes
from flowzoo.inference.proposal import Proposal
from flowzoo.inference.weights import effective_size, log_mean, resample

LEAST_EFFECTIVE_SHARE = 0.02
MOST_UNDEFINED_SHARE = 0.02
FALSE_ALARMS = 1e-3
HARMLESS_NATS = 0.01  # a difference between repeats that is not worth a warning
PARTING_MOVES = 3
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Evidence:
    """What the sampler found.

    Attributes:
        log_z: the estimate of log ∫ p̃, from all the repeats' draws.
        log_z_stderr: its error, from the spread of the repeats.
        repeats: each repeat's own estimate.
        agree: whether those differ by no more than their weights explain.
        ess: the effective sample size of the `draws`, (Σ w)² / Σ w² for their weights w.
        evaluations: for how many rows the sampler called the log-density.
        warnings: every reason that was found to doubt the result.
        samples: (draws, features), of equal weight and in random order.
        modes: the heaviest first.
    """

    log_z: float
    log_z_stderr: float
    repeats: list[float]
    agree: bool
    ess: float
    draws: int
    evaluations: int
    warnings: list[str]
    samples: Tensor = field(repr=False)
    modes: list[Mode] = field(repr=False)


def weigh(density: Density, proposals: list[Proposal], draws: int) -> Evidence:
    """Importance sampling from the mixture of all proposals, so a mode needs only one of them."""
    counts = [len(part) for part in torch.arange(draws).tensor_split(len(proposals))]
    u = torch.cat([each.sample(count) for each, count in zip(proposals, counts, strict=True)])
    undefined = density.undefined
    log_p = density(u)
    undefined = density.undefined - undefined
    if not log_p.isfinite().any():
        raise FlowzooError(f"log_density is −∞ or NaN at all {draws:,} draws. Raise draws.")
    parts = u.split(ROWS_AT_ONCE)
    log_q = torch.stack([torch.cat([*map(each.log_prob, parts)]) for each in proposals])
    log_w = log_p - (log_q + (log_q.new_tensor(counts) / draws).log()[:, None]).logsumexp(0)
    log_z, least_error = log_mean(log_w)
    alone = [log_mean((log_p - own).split(counts)[i]) for i, own in enumerate(log_q)]
    repeats, agree = [estimate for estimate, _ in alone], _agree(alone)
    ess = float(effective_size(log_w))

    chosen = resample(log_w, draws)
    samples = density.box.rows(_parted(density, proposals, u[chosen], log_p[chosen], counts))
    peaks = density.box.rows(torch.cat([each.peaks.centres for each in proposals]))
    modes = find_modes(density, samples, peaks)
    doubts = []
    if not agree:
        doubts.append(
            f"The repeats disagree: they put log Z at {', '.join(f'{r:.3f}' for r in repeats)}. "
            "Some missed mass that others found, and all may have missed more. Raise particles, "
            "or give bounds or start."
        )
    if ess < draws * LEAST_EFFECTIVE_SHARE:
        doubts.append(
            f"The effective sample size is only {ess:.0f} of {draws:,}, so log Z is not reliable. "
            "Raise particles, and check that the target has a finite integral."
        )
    if undefined > draws * MOST_UNDEFINED_SHARE:
        refusal = f", or raised {density.refusal!r}" if density.refusal else ""
        doubts.append(
            f"At {undefined / draws:.0%} of the draws log_density was NaN or +∞{refusal}. They "
            "count as having no density. If that is right, give bounds or return −∞."
        )
    error = max(least_error, _spread_error(repeats))
    return Evidence(
        log_z, error, repeats, agree, ess, draws, density.evaluations, doubts, samples, modes
    )


def _spread_error(repeats: list[float]) -> float:
    """The error of their mean, widened by Student's t so that two errors cover as two σ do."""
    if not all(map(math.isfinite, repeats)):
        return math.inf
    widening = stats.t.ppf(stats.norm.cdf(2), len(repeats) - 1) / 2
    return float(widening * statistics.stdev(repeats) / math.sqrt(len(repeats)))


def _agree(estimates: list[tuple[float, float]]) -> bool:
    """A chi-squared test of estimates with their own errors."""
    values, errors = torch.tensor(estimates, dtype=torch.float64).T
    precisions = 1 / (errors.square() + HARMLESS_NATS**2)
    squares = precisions @ (values - precisions @ values / precisions.sum()).square()
    return bool(stats.chi2.sf(float(squares), len(values) - 1) > FALSE_ALARMS)


def _parted(
    density: Density, proposals: list[Proposal], u: Tensor, log_p: Tensor, counts: list[int]
) -> Tensor:
    """A few Metropolis moves, which keep the target and part the copies that resampling made."""
    moved = []
    for each, points, values in zip(proposals, u.split(counts), log_p.split(counts), strict=True):
        mover = Mover(density, each.guide)
        moved.append(mover.mix(points, values, most=PARTING_MOVES)[0][-len(points) :])
    return torch.cat(moved)
