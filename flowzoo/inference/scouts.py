"""Looking for modes by climbing to them.

Annealing gives a mode particles by its mass at each temperature, and a narrow mode has next to
none until it is too late to get there. A climb needs only to start on the mode's slopes.
"""

import math

import torch
from scipy.spatial import KDTree
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.inference.box import Box
from flowzoo.inference.calling import Density
from flowzoo.inference.students import Students
from flowzoo.inference.weights import bearable_power

POINTS_PER_PARTICLE = 4
LEAST_SPREAD, MOST_SPREAD = 0.5, 50.0  # of the scattered points, where no bounds give one
LEAST_NEIGHBOURS, MOST_NEIGHBOURS = 5, 24
LEAST_SCOUTS = 8
FIRST_WIDTH = 0.5  # of the distance to the nearest other point
EFFECTIVE_SHARE = 0.4
VARIANCE_RATE, CORRELATION_RATE, FEW_FEATURES = 0.7, 2.0, 4
MOST_CLIMBS, PATIENCE, LEAST_GAIN = 400, 8, 0.1
SAME_PLACE = 1.0  # the mean squared distance along the axes, in standard deviations
RELEVANT_NATS = 20.0
FARTHEST, HEADROOM = 1e15, 100  # the limit of u, and how far x must stay from overflowing
COARSEST = 0.01  # the spacing of floats, as a share of the best peak's width
FREEDOM = 10.0
TRAIL_POWERS, TRAIL_STEPS, STEPS_BETWEEN_MARKS = (1.6, 0.7), 60, 4


def find_peaks(density: Density, start: Tensor, particles: int) -> Students:
    """A t distribution on each place that the scouts climb to, with the most mass first."""
    features = density.box.features
    points = torch.cat([start, _scattered(density.box, POINTS_PER_PARTICLE * particles)])
    count = max(LEAST_SCOUTS, particles // (2 * features))
    values = density(points)
    if not values.isfinite().any():
        raise FlowzooError(
            f"log_density is −∞ or NaN at all {len(points):,} points tried. Give bounds, or a "
            "start where it is finite."
        ) from density.refusal
    centres, widths = _hilltops(points, values, len(start), count)
    centres, axes, log_mass = _climb(density, centres, widths.diag_embed())
    order = log_mass.argsort(descending=True)
    _check_best(density, centres[order[0]], axes[order[0]])
    order = order[log_mass[order] >= log_mass.max() - RELEVANT_NATS]
    return Students(centres[order], axes[order], FREEDOM)


def with_trails(density: Density, peaks: Students) -> Students:
    """The peaks, and where the best one's Gaussian goes as the target is cooled or heated.

    In a funnel that is down the neck and out of the mouth, which annealing is slow to reach.
    """
    centres, axes = [peaks.centres], [peaks.axes]
    for power in TRAIL_POWERS:
        centre, own = peaks.centres[:1], peaks.axes[:1]
        for step in range(1, TRAIL_STEPS + 1):
            centre, own, _ = _step(density, centre, own, power)
            if _ran_away(density, centre, own):
                break
            if step % STEPS_BETWEEN_MARKS == 0:
                centres.append(centre)
                axes.append(own * math.sqrt(power))
    return Students(torch.cat(centres), torch.cat(axes), FREEDOM)


def _scattered(box: Box, count: int) -> Tensor:
    """Uniform between two bounds, and elsewhere around zero at many scales."""
    spreads = LEAST_SPREAD * (MOST_SPREAD / LEAST_SPREAD) ** torch.rand(count, 1)
    return torch.randn(count, box.features, dtype=torch.float64) * spreads.where(~box.closed, 1)


def _hilltops(points: Tensor, values: Tensor, given: int, count: int) -> tuple[Tensor, Tensor]:
    """Points to climb from, and their widths: those that top the most neighbours.

    Up to `count` are among the first `given`, and as many among the rest.
    """
    places = points.asinh()  # or those at the largest scale would be nobody's neighbours
    found = KDTree(places).query(places, range(2, MOST_NEIGHBOURS + 2))
    distances, neighbours = map(torch.from_numpy, found)
    topped = (values[neighbours] <= values[:, None]).cumprod(1).sum(1)
    order = values.argsort(descending=True)[: int(values.isfinite().sum())]
    order = order[topped[order].argsort(descending=True, stable=True)]
    tops = order[(order >= given) & (topped[order] >= LEAST_NEIGHBOURS)]
    chosen = torch.cat([order[order < given][:count], tops[:count]])
    widths = (
        FIRST_WIDTH * distances[chosen, :1] / math.sqrt(points.shape[1]) * places[chosen].cosh()
    )
    return points[chosen], widths


def _climb(density: Density, centres: Tensor, axes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Fit a Gaussian from each start until it gains no more, and estimate the mass under it."""
    log_mass = torch.full_like(centres[:, 0], -torch.inf)
    record, waited = log_mass.clone(), torch.zeros_like(log_mass)
    for _ in range(MOST_CLIMBS):
        (busy,) = (waited < PATIENCE).nonzero(as_tuple=True)
        if not len(busy):
            break
        centres[busy], axes[busy], log_mass[busy] = _step(density, centres[busy], axes[busy])
        gained = log_mass > record + LEAST_GAIN
        record = log_mass.where(gained, record)
        # One that has seen no density yet is still shrinking onto its start.
        waited = (waited + record.isfinite()).masked_fill(gained, 0)
        waited[_ran_away(density, centres, axes)] = PATIENCE
        kept = ~_duplicates(centres, axes, log_mass)
        centres, axes, log_mass = centres[kept], axes[kept], log_mass[kept]
        record, waited = record[kept], waited[kept]
    return centres, axes, log_mass


def _step(
    density: Density, centres: Tensor, axes: Tensor, power: float = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """Move each Gaussian toward the moments of its own draws, under tempered weights p^power / q.

    The spread is taken about the old centre, so that a Gaussian on a slope grows and speeds up.
    The rates are what so few draws can bear: there are far more correlations than variances.
    """
    count, features = centres.shape
    pairs = 8 + 2 * features
    noise = torch.randn(count, pairs, features, dtype=torch.float64)
    noise = torch.cat([noise, -noise], 1)
    values = density((centres[:, None] + noise @ axes.mT).flatten(0, 1)).view(count, -1)
    log_w = power * values + noise.square().sum(2) / 2 + axes.slogdet()[1][:, None]
    log_mass = log_w.where(log_w.isfinite(), torch.nan).nanmedian(1).values
    log_mass = log_mass + log_w.isfinite().double().mean(1).log()
    lost = log_mass.isnan()

    weights = (bearable_power(log_w, EFFECTIVE_SHARE) * log_w).softmax(1).nan_to_num()
    excess = (weights - weights.mean(1, keepdim=True))[..., None] * noise
    rates = torch.full_like(axes[0], CORRELATION_RATE / max(features, FEW_FEATURES))
    rates.fill_diagonal_(VARIANCE_RATE)
    growth = rates * (excess.mT @ noise) / 2
    growth[lost] = -torch.eye(features, dtype=growth.dtype)
    moved = centres + (excess.sum(1, keepdim=True) @ axes.mT)[:, 0]
    return moved, axes @ growth.matrix_exp(), log_mass.masked_fill(lost, -torch.inf)


def _duplicates(centres: Tensor, axes: Tensor, log_mass: Tensor) -> Tensor:
    """Which Gaussians have a better one in the same place, as both of them measure it."""
    offsets = (centres - centres[:, None]) @ torch.linalg.inv_ex(axes).inverse.mT
    near = offsets.square().mean(2) < SAME_PLACE
    return (near & near.T & (log_mass > log_mass[:, None])).any(1)


def _ran_away(density: Density, centres: Tensor, axes: Tensor) -> Tensor:
    reach = centres.abs() + axes.norm(dim=2)
    rows = density.box.rows(centres + axes.norm(dim=2)).to(density.dtype)
    return (reach > FARTHEST).any(1) | ~(HEADROOM * rows).isfinite().all(1)


def _check_best(density: Density, centre: Tensor, axes: Tensor) -> None:
    if _ran_away(density, centre[None], axes[None]):
        raise FlowzooError(
            "exp(log_density) has no finite integral, or is too wide. Check its sign, and that it "
            "includes the prior."
        )
    spread = axes.norm(dim=1)
    below, above = density.box.rows(torch.stack([centre - spread, centre + spread]))
    if (torch.finfo(density.dtype).eps * above.abs() > COARSEST * (above - below).abs() / 2).any():
        raise FlowzooError(
            "The target is too narrow for its distance from zero to be resolved in "
            f"{density.dtype}. Centre the variables, or pass dtype=torch.float64."
        )
