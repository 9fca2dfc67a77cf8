"""Checks of a trained flow's density and latent values, on held-out rows."""

import copy
import math
from typing import Any

import torch
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.flow.codec import Codec
from flowzoo.flow.flow import Flow
from flowzoo.report.evaluation import figures, sums
from flowzoo.report.rows import by_weight, effective_count, weights

COVERAGES = (0.5, 0.9, 0.99)
MOST_GAUSSIAN_FEATURES = 4096


def _encoded(codec: Codec, rows: Rows, noise: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Flat x, its correction, and the encoded context after a constant, all in float64."""
    drawn = torch.rand(len(rows), *codec.shape) if noise else None
    x, correction = codec.encode(rows.values, drawn)
    given = [] if rows.context is None else [codec.context_coder(rows.context)]
    inputs = torch.cat([torch.ones(len(x), 1, dtype=torch.float64), *given], 1)
    return x.flatten(1).double(), correction, inputs


@torch.no_grad()
def against_gaussian(flow: Flow, train: Rows, held: Rows) -> dict[str, Any] | None:
    """A full-covariance Gaussian's figures, and those of the flow's lead over it, row by row.

    It is fitted to a codec's values, so that categories and empty cells count in both.
    """
    codec = flow.codec.smooth()
    width = math.prod(codec.shape)
    if width > min(MOST_GAUSSIAN_FEATURES, len(train) - 2):
        return None
    if codec is not flow.codec:
        codec.initialize(train.values, train.context)
    x, _, inputs = _encoded(codec, train, noise=True)
    known = x.isfinite().all(1, keepdim=True)
    x, weight = x.masked_fill_(~known, 0), weights(train)[:, None] * known
    weighted = inputs * weight / weight.sum()
    slopes = torch.linalg.pinv(weighted.T @ inputs) @ weighted.T @ x
    x = (x - inputs @ slopes) * (weight / weight.sum()).sqrt()
    covariance = x.T @ x
    covariance.diagonal().mul_(1 + 1e-9).add_(1e-30)
    root = torch.linalg.cholesky(covariance)
    x, correction, inputs = _encoded(codec, held)
    z = torch.linalg.solve_triangular(root, (x - inputs @ slopes).T, upper=False)
    constant = root.diagonal().log().sum() + width * math.log(math.tau) / 2
    gaussian = correction + flow.codec.log_steps(held.values) - z.square().sum(0) / 2 - constant
    lead, both = flow.log_prob(held.values, held.context) - gaussian, gaussian.isfinite()
    return {
        name: figures(sums(scores[both], weights(held)[both]))
        for name, scores in {"gaussian": gaussian, "lead": lead}.items()
    }


@torch.no_grad()
def calibration(flow: Flow, rows: Rows) -> dict[str, Any]:
    """Quantiles of z beside the prior's, and how many rows its likeliest regions hold."""
    x, context = _encoded(flow.codec, rows, noise=True)[0], flow.encode_context(rows.context)
    x = flow.cast(x).unflatten(1, flow.codec.shape)
    size = flow.chunk_rows
    contexts = [None] * len(x) if context is None else context.split(size)
    z = torch.cat([flow.transform(a, b)[0] for a, b in zip(x.split(size), contexts, strict=False)])
    prior = flow.prior(context).expand(torch.Size([len(z)]))
    repeats = max(1, min(20_000 // len(z), 4_000_000 // z.numel()))
    drawn = prior.sample((repeats,))
    thresholds = prior.log_prob(drawn).flatten().quantile(1 - drawn.new_tensor(COVERAGES))
    weight = weights(rows) / weights(rows).sum()
    inside = weight @ (prior.log_prob(z)[:, None] >= thresholds).double()
    shares = torch.linspace(-3, 3, 61).erf().add(1).div(2).clamp(2 / z.numel(), 1 - 2 / z.numel())

    def quantiles(values: Tensor) -> Tensor:
        return values.flatten().sort().values[(shares * (values.numel() - 1)).long()]

    return {
        "prior": quantiles(drawn),
        "latent": quantiles(by_weight(Rows(z, weight=weight), len(z)).values),
        "coverage": dict(zip(COVERAGES, inside.tolist(), strict=True)),
        "rows": effective_count(weight),
    }


@torch.no_grad()
def round_trip_error(flow: Flow, rows: Rows) -> float:
    """The largest change of a cell through encode and decode in float64, in its column's σ.

    A cell that became or stopped being empty counts as infinite.
    """
    exact = copy.deepcopy(flow).double()
    before = flow.codec.wrapped(rows.values.double())
    after = exact.decode(exact.encode(rows.values, rows.context), rows.context).double()
    spread = (before - before.nanmean(0)).square().nanmean(0).sqrt().nan_to_num(0)
    unit = torch.where(spread > 0, spread, 1)
    error = ((after - before).abs() / unit).nan_to_num(math.inf, math.inf)
    return error.masked_fill(before.isnan() & after.isnan(), 0).max().item()
