"""Centring and scaling, in float64."""

from typing import Literal

import torch
from torch import Tensor

from flowzoo.flow.precision import KeepsPrecision

Scaling = Literal["standard", "robust"]


NORMAL_SPREADS = 1.4826  # σ over the median distance from the centre, for a normal
MIDDLE_ROWS = 5


def _middle(values: Tensor) -> Tensor:
    """The mean of the few values around the median, which itself would be some row's own."""
    ordered = values.sort().values
    outer = max(0, len(values) - MIDDLE_ROWS) // 2
    middle = ordered[outer : len(values) - outer]
    return middle[0] + (middle - middle[0]).mean()  # exactly their value, if they share one


class Scaler(KeepsPrecision):
    """(x − center) / scale for each column, by mean and σ or by medians. Fitting skips NaN."""

    center: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(features, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(features, dtype=torch.float64))

    def initialize(self, rows: Tensor, scaling: Scaling) -> None:
        for i, column in enumerate(rows.T):
            column = column[column.isfinite()].double()
            if not len(column):
                continue
            center = column.mean() if scaling == "standard" else _middle(column)
            distance = (column - center).abs()
            self.center[i] = center
            if distance.any() and scaling == "standard":
                self.scale[i] = column.std()
            elif distance.any():
                self.scale[i] = NORMAL_SPREADS * _middle(distance[distance > 0])

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.center) / self.scale

    def inverse(self, x: Tensor) -> Tensor:
        return x * self.scale + self.center
