"""The form that samples take: on the file's steps, and inside a fence around its values."""

import math
from decimal import Decimal
from typing import Any

import torch
from torch import Tensor

from flowzoo.flow.precision import KeepsPrecision
from flowzoo.tables.columns import Column
from flowzoo.tables.states import ORDINARY, States


def _scale(column: Column) -> float:
    """The power of ten that makes its step and its origin whole."""
    exponents = (
        Decimal(repr(v)).normalize().as_tuple().exponent for v in (column.step, column.origin)
    )
    return 10.0 ** max(0, *(-int(exponent) for exponent in exponents))


def _nearest(values: Tensor, origin: Any, step: Any, scale: Any) -> Tensor:
    return ((origin + ((values - origin) / step).round() * step) * scale).round() / scale + 0.0


def on_steps(values: Tensor, column: Column) -> Tensor:
    """Values of one rounded column, each at its nearest step."""
    return _nearest(values, column.origin, column.step, _scale(column))


def limits(column: Column) -> tuple[float, float]:
    """Between which its ordinary values are sampled."""
    low, high = column.fence or (-math.inf, math.inf)
    return (
        low if column.low is None else max(low, column.low),
        high if column.high is None else min(high, column.high),
    )


class Forms(KeepsPrecision):
    """Has no fitted state: everything here follows from the columns."""

    step: Tensor
    origin: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor
    closed: Tensor

    def __init__(self, columns: list[Column]) -> None:
        super().__init__()
        self.rounds = any(column.rounded for column in columns)
        self.states = States(columns, minor=True)
        ends = [limits(c) if c.fence and not c.period else (-math.inf, math.inf) for c in columns]
        vectors = {
            "step": [c.step if c.rounded else 0 for c in columns],
            "origin": [c.origin for c in columns],
            "scale": [_scale(c) for c in columns],
            "low": [low for low, _ in ends],
            "high": [high for _, high in ends],
        }
        for name, values in vectors.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64), persistent=False)
        closed = torch.tensor([bool(c.levels) and c.soft for c in columns])
        self.register_buffer("closed", closed, persistent=False)

    def on_steps(self, rows: Tensor) -> Tensor:
        """float64 rows with each ordinary value at its nearest step, spelt as the file would."""
        if not self.rounds:
            return rows
        nearest = _nearest(rows, self.origin, self.step.where(self.step > 0, 1), self.scale)
        return nearest.where((self.step > 0) & (self.states(rows) == ORDINARY), rows)

    def wild(self, rows: Tensor) -> Tensor:
        """Which cells lie beyond the fence or a bound, or are a label that training never saw."""
        beyond = (rows < self.low) | (rows > self.high) | self.closed
        return beyond & (self.states(rows) == ORDINARY) if beyond.any() else beyond
