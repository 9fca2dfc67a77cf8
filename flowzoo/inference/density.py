"""`fit_density`'s course: the sampler's repeats, their evidence, and a flow on their samples."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import as_tensor
from flowzoo.flow.flow import Flow
from flowzoo.inference.annealing import anneal
from flowzoo.inference.box import Box
from flowzoo.inference.calling import Density
from flowzoo.inference.evidence import Evidence, weigh
from flowzoo.inference.fitting import Fitter
from flowzoo.inference.guide import Guide
from flowzoo.inference.proposal import Proposal
from flowzoo.inference.scouts import find_peaks, with_trails

LEAST_PARTICLES, PARTICLES_PER_FEATURE = 1024, 32


@dataclass(frozen=True)
class DensityFit(Evidence):
    """The evidence, and a `flow` that was trained on its samples."""

    flow: Flow = field(repr=False)


@dataclass(frozen=True)
class Sampler:
    """`fit_density`'s settings of the sampler. `guide` makes an untrained one."""

    guide: Callable[[], Guide]
    start: Any
    particles: int | None
    repeats: int
    draws: int


def sample_and_fit(
    density: Density, sampler: Sampler, fitter: Fitter, progress: bool
) -> DensityFit:
    def say(line: str) -> None:
        if progress:
            print(line, file=sys.stderr)

    box = density.box
    start = _starting_points(sampler.start, box)
    density.probe(start[:1] if len(start) else torch.rand(1, box.features, dtype=start.dtype))
    fitter.check(density)
    particles = sampler.particles or max(LEAST_PARTICLES, PARTICLES_PER_FEATURE * box.features)
    proposals = []
    for repeat in range(1, sampler.repeats + 1):
        peaks, guide = find_peaks(density, start, particles), sampler.guide()
        anneal(density, peaks, guide, particles)
        proposals.append(Proposal(guide, with_trails(density, peaks)))
        proposals[-1].refine(density, particles)
        say(f"Repeat {repeat} of {sampler.repeats}: {density.evaluations:,} evaluations so far")
    found = weigh(density, proposals, sampler.draws)
    flow = fitter.fit(found.samples, density, progress)
    say(
        f"log Z = {found.log_z:.4f} ± {found.log_z_stderr:.4f}; effective sample size "
        f"{found.ess:,.0f} of {found.draws:,}; modes: {len(found.modes):,}"
    )
    for warning in found.warnings:
        warnings.warn(warning, stacklevel=3)
    precision = flow.codec.rounded(found.samples, flow.dtype).dtype
    found = replace(found, samples=box.rounded(found.samples, precision))
    return DensityFit(**vars(found), flow=flow)


def _starting_points(start: Any, box: Box) -> Tensor:
    """The user's, opened."""
    if start is None:
        return torch.empty(0, box.features, dtype=torch.float64)
    x = torch.atleast_2d(as_tensor(start, "starting points").detach().to("cpu", torch.float64))
    if x.shape[1:] != (box.features,):
        raise FlowzooError(
            f"start must be a row of {box.features} values, or several, not {tuple(x.shape)}."
        )
    if not (x.isfinite() & (box.low <= x) & (x <= box.high)).all():
        raise FlowzooError("Every starting point must be finite, and within the bounds.")
    return box.opened(x).unique(dim=0)
