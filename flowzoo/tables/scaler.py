"""Centring and scaling, in float64."""

from typing import Literal

import torch
from torch import Tensor

from flowzoo.flow.coarse import coarse
from flowzoo.flow.precision import KeepsPrecision

Scaling = Literal["standard", "robust"]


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
            center = column.mean() if scaling == "standard" else column.median()
            distance = (column - center).abs()
            self.center[i] = center
            if not distance.any():
                self.scale[i] = 1
            elif scaling == "standard":
                self.scale[i] = column.std()
            else:
                self.scale[i] = 1.4826 * distance[distance > 0].median()  # a normal's is its σ
        if scaling == "robust":  # a median is some row's own value
            self.center.copy_(coarse(self.center, self.scale))
            self.scale.copy_(coarse(self.scale))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.center) / self.scale

    def inverse(self, x: Tensor) -> Tensor:
        return x * self.scale + self.center
