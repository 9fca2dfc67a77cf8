"""The log-likelihood as a torchmetrics metric."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from flowzoo.report.evaluation import figures, sums


class LogLikelihood(Metric):
    """Sums over rows and processes in float64. Unlike `MeanMetric`, it lets a NaN through."""

    full_state_update = False
    higher_is_better = True
    totals: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("totals", sums(torch.empty(0)), dist_reduce_fx="sum")

    def update(self, log_prob: Tensor, weight: Tensor | None = None) -> None:
        self.totals += sums(log_prob, weight)

    def compute(self) -> dict[str, Any]:
        return figures(self.totals)
