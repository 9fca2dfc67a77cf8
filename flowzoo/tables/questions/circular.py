"""A circular column's distribution, from weighted draws of it."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from flowzoo.tables.columns import Column
from flowzoo.tables.questions.drawn import Drawn
from flowzoo.tables.questions.law import Law


class Circular(Law):
    """Each row's circle is cut open opposite its mean direction, and its CDF starts there.

    So an interval that crosses the seam starts at a larger number than it ends at.
    """

    def __init__(self, column: Column, values: Tensor, weights: Tensor) -> None:
        self.column, self.start = column, column.period[0] - column.step / 2
        self.period = column.period[1] - column.period[0]
        angles = values * math.tau / self.period
        sine, cosine = ((weights * side).nansum(1, True) for side in (angles.sin(), angles.cos()))
        self.cut = torch.atan2(sine, cosine) * self.period / math.tau - self.period / 2
        self.line = Drawn(replace(column, low=None, high=None), self._opened(values), weights)

    def _opened(self, values: Tensor) -> Tensor:
        return (values - self.cut) % self.period + self.cut

    def _closed(self, values: Tensor) -> Tensor:
        return (values - self.start) % self.period + self.start

    def cdf(self, values: Tensor) -> Tensor:
        return self.line.cdf(self._opened(values))

    def spread_cdf(self, values: Tensor) -> Tensor:
        return self.line.spread_cdf(self._opened(values))

    def around(self, values: Tensor) -> tuple[Tensor, Tensor]:
        return self.line.around(self._opened(values))

    def log_prob(self, values: Tensor) -> Tensor:
        return self.line.log_prob(self._opened(values))

    def icdf(self, shares: Tensor) -> Tensor:
        return self._closed(self.line.icdf(shares))

    def mean(self) -> Tensor:
        return self._closed(self.cut + self.period / 2)[:, 0]

    def centre(self) -> Tensor:
        return self._closed(self.line.centre())


def from_draws(column: Column, values: Tensor, weights: Tensor) -> Law:
    return (Circular if column.period else Drawn)(column, values, weights)
