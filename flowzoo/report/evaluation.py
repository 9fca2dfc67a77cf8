"""The mean log-likelihood and what goes with it, summed in float64."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.flow.flow import Flow

TrueDensity = Callable[[Tensor], Tensor | None] | None
TYPICAL_ROWS = 256
FLOOR_NATS, FLOOR_NATS_EACH = 100, 5  # below a typical row, and more for each coordinate


def sums(log_prob: Tensor, weight: Tensor | None = None) -> Tensor:
    """All that `figures` needs, in a form that adds up over batches and processes."""
    outside = log_prob == -torch.inf
    x = log_prob.detach().double().masked_fill(outside, 0)
    w = (~outside).double() * (1 if weight is None else weight.to(x.device))
    parts = [~outside, outside, w, w * x, w * w, w * w * x, (w * x).square()]
    return torch.stack([part.double().sum() for part in parts])


def figures(totals: Tensor) -> dict[str, Any]:
    """The mean and its standard error, over the `rows` that have density; `outside` have none."""
    rows, outside, w, wx, ww, wwx, wwxx = totals.tolist()
    mean = wx / w if w else math.nan
    scatter = abs(wwxx - 2 * mean * wwx + mean * mean * ww)
    stderr = math.sqrt(scatter * rows / (rows - 1)) / w if rows > 1 and w else math.nan
    return {"log_prob": mean, "stderr": stderr, "rows": int(rows), "outside": int(outside)}


@torch.no_grad()
def score_floor(flow: Flow, rows: Rows) -> float:
    """A score far below a typical row's. Choosing weights counts no row as worse than this.

    Otherwise one wild validation row would decide which weights are kept.
    """
    typical = (
        flow.log_prob(rows.values[:TYPICAL_ROWS], rows[:TYPICAL_ROWS].context)
        .nanmedian()
        .clamp(min=-1e30)
    )
    return round(float(typical.nan_to_num())) - FLOOR_NATS - FLOOR_NATS_EACH * flow.features


@torch.no_grad()
def gain(
    flow: Flow, weights: dict[str, Tensor], baseline: dict[str, Tensor], rows: Rows, floor: float
) -> float:
    """By how many standard errors `weights` score the rows better. The flow keeps `weights`."""
    scores = []
    for state in (baseline, weights):
        flow.load_state_dict(state)
        scores.append(flow.log_prob(rows.values, rows.context).clamp(min=floor))
    difference = figures(sums(scores[1] - scores[0], rows.weight))
    return difference["log_prob"] / (difference["stderr"] or math.inf)


def divergence(kl: float) -> dict[str, float]:
    """KL(truth ‖ model), and Pinsker's bound √(KL / 2) on the total variation distance."""
    return {"kl": kl, "tv_bound": 1.0 if kl > 2 else math.sqrt(0 if kl < 0 else kl / 2)}


@torch.no_grad()
def evaluate(flow: Flow, rows: Rows, truth: TrueDensity = None) -> dict[str, Any]:
    """One group of metrics.json."""
    log_prob = flow.log_prob(rows.values, rows.context).cpu()
    # A NaN from a complete row is the model's fault, and must show in the mean.
    parts = [part.flatten(1) for part in (rows.values, rows.context) if part is not None]
    incomplete = log_prob.isnan() & torch.stack([part.isnan().any(1) for part in parts]).any(0)
    weight = None if rows.weight is None else rows.weight[~incomplete]
    result = figures(sums(log_prob[~incomplete], weight)) | {"incomplete": int(incomplete.sum())}
    if flow.codec.lower_bound:
        result["lower_bound"] = True
    result |= flow.codec.other_units(result["log_prob"])
    if truth and (true := truth(rows.values)) is not None:
        gap = true - log_prob
        result |= divergence(float(gap.mean())) | {"kl_stderr": figures(sums(gap))["stderr"]}
    return result


def describe(result: dict[str, Any]) -> list[str]:
    """Such a group in words."""
    bound = " (a lower bound)" if result.get("lower_bound") else ""
    lines = [
        f"{result['log_prob']:.4f} ± {result['stderr']:.4f} nats per row{bound}, "
        f"on {result['rows']:,} rows"
    ]
    if result["outside"]:
        lines.append(f"{result['outside']:,} more rows lie where the model has no density")
    if result.get("incomplete"):
        lines.append(
            f"{result['incomplete']:,} more rows have an empty cell where training had none"
        )
    if "bits_per_dim" in result:
        lines.append(
            f"{result['bits_per_dim']:.4f} bits/dim; {result['log_prob_0_1']:.2f} nats with pixels "
            f"in [0, 1], {result['log_prob_-1_1']:.2f} in [-1, 1]"
        )
    if "kl" in result:
        lines.append(f"KL from the true density {result['kl']:.4f} ± {result['kl_stderr']:.4f}")
    return lines
