"""How good a trained flow is, measured on held-out rows. The report puts these into words."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from flowzoo.data.dataset import Rows
from flowzoo.flow.flow import Flow
from flowzoo.report.evaluation import figures, sums

COVERAGES = (0.5, 0.9, 0.99)
MOST_GAUSSIAN_FEATURES = 4096


def _encoded(flow: Flow, rows: Rows, noise: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Flat x, its correction, and the encoded context after a constant, all in float64."""
    drawn = torch.rand(len(rows), *flow.codec.shape) if noise else None
    x, correction = flow.codec.encode(rows.values, drawn)
    given = [] if rows.context is None else [flow.codec.context_coder(rows.context)]
    inputs = torch.cat([torch.ones(len(x), 1, dtype=torch.float64), *given], 1)
    return x.flatten(1).double(), correction, inputs


@torch.no_grad()
def against_gaussian(flow: Flow, train: Rows, held: Rows) -> dict[str, Any] | None:
    """A full-covariance Gaussian's figures, and those of the flow's lead over it, row by row.

    It is fitted to the codec's values, so that categories and empty cells count alike in both.
    """
    if flow.features > min(MOST_GAUSSIAN_FEATURES, len(train) - 2):
        return None
    x, _, inputs = _encoded(flow, train, noise=True)
    weight = torch.ones(len(x), 1).double() if train.weight is None else train.weight[:, None]
    weighted = inputs * weight / weight.sum()
    slopes = torch.linalg.pinv(weighted.T @ inputs) @ weighted.T @ x
    x = (x - inputs @ slopes) * (weight / weight.sum()).sqrt()
    covariance = x.T @ x
    covariance.diagonal().mul_(1 + 1e-9).add_(1e-30)
    root = torch.linalg.cholesky(covariance)
    x, correction, inputs = _encoded(flow, held)
    z = torch.linalg.solve_triangular(root, (x - inputs @ slopes).T, upper=False)
    constant = root.diagonal().log().sum() + flow.features * math.log(math.tau) / 2
    gaussian = correction - z.square().sum(0) / 2 - constant
    return {
        "gaussian": figures(sums(gaussian, held.weight)),
        "lead": figures(sums(flow.log_prob(held.values, held.context) - gaussian, held.weight)),
    }


@torch.no_grad()
def calibration(flow: Flow, rows: Rows) -> dict[str, Any]:
    """Quantiles of z beside the prior's, and how many rows its likeliest regions hold."""
    x, context = _encoded(flow, rows, noise=True)[0], flow.encode_context(rows.context)
    x = x.to(flow.dtype).unflatten(1, flow.codec.shape)
    size = flow.chunk_rows
    contexts = [None] * len(x) if context is None else context.split(size)
    z = torch.cat([flow.transform(a, b)[0] for a, b in zip(x.split(size), contexts, strict=False)])
    prior = flow.prior(context).expand(torch.Size([len(z)]))
    repeats = max(1, min(20_000 // len(z), 4_000_000 // z.numel()))
    drawn = prior.sample((repeats,))
    thresholds = prior.log_prob(drawn).flatten().quantile(1 - z.new_tensor(COVERAGES))
    inside = (prior.log_prob(z)[:, None] >= thresholds).double().mean(0)
    shares = torch.linspace(-3, 3, 61).erf().add(1).div(2).clamp(2 / z.numel(), 1 - 2 / z.numel())

    def quantiles(values: Tensor) -> Tensor:
        return values.flatten().sort().values[(shares * (values.numel() - 1)).long()]

    coverage = dict(zip(COVERAGES, inside.tolist(), strict=True))
    return {"prior": quantiles(drawn), "latent": quantiles(z), "coverage": coverage, "rows": len(z)}


def two_sample_test(flow: Flow, real: Rows, samples: Rows) -> dict[str, float]:
    """A small network learns to tell half of the real rows from samples, and tries the other half.

    Both get training's noise, so that the rounding of the real rows does not give them away.
    """
    with torch.no_grad():
        parts = [_encoded(flow, rows, noise=True) for rows in (real, samples)]
    x = torch.stack([torch.cat([part[0], part[2][:, 1:]], 1) for part in parts], 1).float()
    x = x.nan_to_num(0, 1e6, -1e6).asinh()
    x = (x - x.mean((0, 1))) / x.std((0, 1)).clamp(min=1e-3)
    learn, test = x[torch.randperm(len(x))].tensor_split(2)
    net = nn.Sequential(
        nn.Linear(x.shape[-1], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
    )
    optimizer = torch.optim.AdamW(net.parameters(), 5e-3, fused=True)
    sign = torch.tensor([1.0, -1.0])
    with torch.enable_grad():
        for _ in range(300):
            optimizer.zero_grad()
            batch = learn[torch.randint(len(learn), (128,))]
            nn.functional.softplus(-sign * net(batch)[..., 0]).mean().backward()
            optimizer.step()
    accuracy = (sign * net(test)[..., 0] > 0).float().mean().item()
    return {"accuracy": accuracy, "stderr": 0.5 / math.sqrt(2 * len(test))}


@torch.no_grad()
def round_trip_error(flow: Flow, rows: Rows) -> float:
    """The largest change of a cell through encode and decode in float64, in its column's σ.

    A cell that became or stopped being empty counts as infinite.
    """
    exact = copy.deepcopy(flow).double()
    before = rows.values.double()
    after = exact.decode(exact.encode(rows.values, rows.context), rows.context).double()
    spread = (before - before.nanmean(0)).square().nanmean(0).sqrt().nan_to_num(0)
    unit = torch.where(spread > 0, spread, 1)
    error = ((after - before).abs() / unit).nan_to_num(math.inf, math.inf)
    return error.masked_fill(before.isnan() & after.isnan(), 0).max().item()
