"""The mean log-likelihood and what goes with it, summed in float64."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from flowzoo.flow.codecs import ImageCodec
from flowzoo.flow.flow import Flow

TrueDensity = Callable[[Tensor], Tensor | None] | None


def sums(log_prob: Tensor) -> Tensor:
    """Rows with density, their sum, their sum of squares, and rows with none. These add up."""
    outside = log_prob == -torch.inf
    inside = log_prob.detach().double().masked_fill(outside, 0)
    return torch.stack([(~outside).sum(), inside.sum(), inside.square().sum(), outside.sum()])


def figures(totals: Tensor) -> dict[str, Any]:
    """The mean and its standard error, over the `rows` that have density; `outside` have none."""
    rows, total, squares, outside = totals.tolist()
    mean = total / rows if rows else math.nan
    variance = abs(squares - total * mean) / (rows - 1) if rows > 1 else math.nan
    stderr = math.sqrt(variance / max(rows, 1))
    return {"log_prob": mean, "stderr": stderr, "rows": int(rows), "outside": int(outside)}


def divergence(kl: float) -> dict[str, float]:
    """KL(truth ‖ model), and Pinsker's bound √(KL / 2) on the total variation distance."""
    return {"kl": kl, "tv_bound": 1.0 if kl > 2 else math.sqrt(0 if kl < 0 else kl / 2)}


def in_pixel_range(log_prob: float, features: int, width: float) -> float:
    """Nats for pixels rescaled to a range of this width, from nats for grey levels."""
    return log_prob + features * math.log(256 / width)


@torch.no_grad()
def evaluate(flow: Flow, rows: Tensor, truth: TrueDensity = None) -> dict[str, Any]:
    """One group of metrics.json."""
    log_prob = flow.log_prob(rows).cpu()
    result = figures(sums(log_prob))
    if flow.codec.discrete:
        result["lower_bound"] = True
    if isinstance(flow.codec, ImageCodec):
        result["bits_per_dim"] = -result["log_prob"] / (flow.features * math.log(2))
        result["log_prob_0_1"] = in_pixel_range(result["log_prob"], flow.features, 1)
        result["log_prob_-1_1"] = in_pixel_range(result["log_prob"], flow.features, 2)
    if truth and (true := truth(rows)) is not None:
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
    if "bits_per_dim" in result:
        lines.append(
            f"{result['bits_per_dim']:.4f} bits/dim; {result['log_prob_0_1']:.2f} nats with pixels "
            f"in [0, 1], {result['log_prob_-1_1']:.2f} in [-1, 1]"
        )
    if "kl" in result:
        lines.append(f"KL from the true density {result['kl']:.4f} ± {result['kl_stderr']:.4f}")
    return lines
