"""Sorting a table's cells: ordinary, empty, at a shared value, or impossible."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.flow.codec import Fault
from flowzoo.flow.precision import KeepsPrecision
from flowzoo.tables.codecs.circles import Circles
from flowzoo.tables.columns import Column, level_index


class Sorted(NamedTuple):
    """Each is (rows, columns), but `states` has only the columns with atoms or empty cells."""

    values: Tensor  # float64, with levels as their places, and NaN for all but ordinary cells
    states: Tensor  # 0 for an ordinary cell, then each atom in turn, then empty
    unknown: Tensor  # empty, in a column that had no empty cells
    outside: Tensor
    beyond: Tensor  # how far past a soft bound a value lay, or 1 for a new level; else 0


def _vector(values: list[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


class Cells(KeepsPrecision):
    """Has no fitted state: everything here follows from the columns."""

    low: Tensor
    high: Tensor
    whole: Tensor
    soft: Tensor
    specials: Tensor
    empty_state: Tensor
    terms: Tensor

    def __init__(self, columns: list[Column]) -> None:
        super().__init__()
        self.columns, self.circles = columns, Circles(columns)
        # A copy is empty exactly when one of its sources is, so it needs no state.
        self.stateful = [i for i, c in enumerate(columns) if (c.atoms or c.missing) and not c.terms]
        self.copies = [i for i, c in enumerate(columns) if c.terms]
        self.numbered = [i for i, c in enumerate(columns) if c.levels and not c.labelled]
        stateful = [columns[i] for i in self.stateful]
        self.state_counts = [1 + len(c.atoms) + c.missing for c in stateful]
        # For each state, the cell's value. That of the ordinary and the empty state is NaN.
        specials = torch.full((len(stateful), max(self.state_counts, default=1)), math.nan).double()
        for row, column in zip(specials, stateful, strict=True):
            row[1 : 1 + len(column.atoms)] = _vector(column.atoms)
        places = {column.name: i for i, column in enumerate(columns)}
        terms = torch.zeros(len(columns), len(self.copies), dtype=torch.float64)
        for j, i in enumerate(self.copies):
            for name, weight in columns[i].terms.items():
                terms[places[name], j] = weight
        lows = [0 if c.levels else -math.inf if c.low is None else c.low for c in columns]
        highs = [
            len(c.levels) - 1 if c.levels else math.inf if c.high is None else c.high
            for c in columns
        ]
        buffers = {
            "low": _vector(lows),
            "high": _vector(highs),
            "whole": torch.tensor([c.kind == "integer" or bool(c.levels) for c in columns]),
            "soft": torch.tensor([c.soft and not c.terms for c in columns]),
            "specials": specials,
            "empty_state": torch.tensor([c.missing * (1 + len(c.atoms)) for c in stateful]).long(),
            "terms": terms,
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def sort(self, rows: Tensor) -> Sorted:
        rows = rows if rows.is_floating_point() else rows.double()
        empty, values = rows.isnan(), self.circles.main(rows.to(torch.float64, copy=True))
        for i in self.numbered:
            values[:, i] = level_index(rows[:, i], self.columns[i])
        # Compared in the rows' own precision, so that float32's 0.1 is float64's.
        shared = rows[:, self.stateful, None] == self.specials.to(rows.dtype)
        states = shared.byte().argmax(-1) + empty[:, self.stateful] * self.empty_state
        special = torch.zeros_like(empty)
        special[:, self.stateful] = states > 0
        low, high = self.low.to(rows.dtype), self.high.to(rows.dtype)
        inside = (values >= low) & (values <= high)
        valid = (
            (inside | self.soft) & values.isfinite() & (~self.whole | (values == values.round()))
        )
        pulled = values.clamp(self.low, self.high).where(valid & ~inside, values)
        beyond = (values - pulled).abs().masked_fill(special | ~valid, 0)
        if self.copies:
            expected, size = self._copies(rows.detach().double())
            slack = size.new_tensor([self.columns[i].tolerance for i in self.copies])
            slack = slack + 4 * torch.finfo(rows.dtype).eps * size
            valid[:, self.copies] = (rows[:, self.copies] - expected).abs() <= slack
            special[:, self.copies] = empty[:, self.copies] & expected.isnan()
            valid[:, self.copies] |= expected.isnan()
        outside = ~(valid | special | empty)
        values = pulled.masked_fill(special | outside, math.nan)
        return Sorted(values, states, empty & ~special, outside, beyond)

    def faults(self, rows: Tensor, hidden: Tensor | None = None) -> list[Fault]:
        cells, found = self.sort(rows), []
        cells = cells if hidden is None else cells._replace(unknown=cells.unknown & ~hidden)
        for (i,) in (cells.outside | cells.unknown).any(0).nonzero().tolist():
            name, domain = self.columns[i].name, self.columns[i].domain()
            outside = f"'{name}' is outside its kind, which allows only {domain}"
            empty = f"'{name}' is empty, and never was in training"
            found += [Fault(outside, cells.outside[:, i]), Fault(empty, cells.unknown[:, i], True)]
        return [fault for fault in found if fault.rows.any()]

    def _copies(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """What each copy should be, and the size of the terms that make it up."""
        known, offset = (
            rows.nan_to_num(),
            rows.new_tensor([self.columns[i].offset for i in self.copies]),
        )
        lacking = rows.isnan().double() @ self.terms.abs() > 0
        expected = (known @ self.terms + offset).masked_fill(lacking, math.nan)
        return expected, known.abs() @ self.terms.abs() + offset.abs()

    def restore(self, values: Tensor, states: Tensor) -> Tensor:
        """The rows, from ordinary values that may still hold their noise, and states."""
        rows = torch.where(self.whole, values.round() + 0.0, values).clamp(self.low, self.high)
        rows = self.circles.wrapped(rows)
        for i in self.numbered:
            rows[:, i] = rows.new_tensor(self.columns[i].levels)[rows[:, i].nan_to_num().long()]
        special = self.specials.T.gather(0, states.long())
        rows[:, self.stateful] = torch.where(states > 0, special, rows[:, self.stateful])
        return self.with_copies(rows)

    def with_copies(self, rows: Tensor) -> Tensor:
        """The rows with each copy computed from its sources."""
        if not self.copies:
            return rows
        expected, rows = self._copies(rows)[0], rows.clone()
        whole = expected.new_tensor([self.columns[i].whole for i in self.copies]) > 0
        rows[:, self.copies] = torch.where(whole, expected.round(), expected)
        return rows

    def unsolved(self, rows: Tensor) -> Tensor:
        """Which rows have a copy whose sources are not all there."""
        return (self._copies(rows)[0].isnan() & ~rows[:, self.copies].isnan()).any(1)

    def solve_copies(self, rows: Tensor) -> Tensor:
        """The rows with an empty source filled in wherever a copy and its other sources fix it."""
        for j, i in enumerate(self.copies):
            weights = self.terms[:, j]
            gaps = rows.isnan() & (weights != 0)
            rest = rows[:, i] - self.columns[i].offset - rows.nan_to_num() @ weights
            solved = rest[:, None] / weights
            solved = torch.where(self.whole, solved.round(), solved)
            rows = torch.where(gaps & (gaps.sum(1, keepdim=True) == 1), solved, rows)
        return rows
