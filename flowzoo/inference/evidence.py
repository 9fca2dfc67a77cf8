"""What importance sampling says of a flow that was fitted to a log-density."""

import math
import warnings
from typing import NamedTuple

import torch

from flowzoo.flow.flow import Flow
from flowzoo.training.target import LogDensity, checked_values, require_finite

LEAST_EFFECTIVE_SHARE = 0.02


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


@torch.no_grad()
def assess(flow: Flow, log_density: LogDensity, draws: int) -> DensityFit:
    parts = []
    for start in range(0, draws, size := min(4096, flow.chunk_rows)):
        rows, log_q = flow.draw_scored(min(size, draws - start))
        parts.append(checked_values(log_density, rows.to(flow.dtype)) - log_q)
    require_finite(log_w := torch.cat(parts).double())
    log_w = log_w.nan_to_num(-torch.inf, torch.inf, -torch.inf)
    ess = float(log_w.softmax(0).square().sum().reciprocal())
    if ess < draws * LEAST_EFFECTIVE_SHARE:
        warnings.warn(
            f"The effective sample size is only {ess:.0f} of {draws:,}, so log Z is not reliable. "
            "Train for more steps, and check that the target has a finite integral.",
            stacklevel=1,
        )
    log_z = float(log_w.logsumexp(0)) - math.log(draws)
    return DensityFit(flow, ess, draws, log_z, math.sqrt(max(0, 1 / ess - 1 / draws)))
