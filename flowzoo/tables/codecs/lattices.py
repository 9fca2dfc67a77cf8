"""Evenly spaced values, counted by an index that skips those with a state of their own."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.flow.precision import KeepsPrecision
from flowzoo.tables.codecs.forms import limits
from flowzoo.tables.columns import Column
from flowzoo.tables.dates import DAY, HOUR, WEEK

MOST_CELLS = 1e10  # float64 cannot tell the probabilities of more apart
SLACK = 0.01  # of a step, for rounding error
KEY_RANGE = 1 << 40
MONTHS_IN_A_YEAR, FEWEST_CYCLES = 12, 3


class Lattice(NamedTuple):
    """In each `period` from `origin`, `run` values `step` apart. With step 0, all numbers."""

    origin: float = 0.0
    step: float = 0.0
    run: int = 1
    period: float = 0.0


def lattices_of(column: Column) -> list[Lattice]:
    """Disjoint lattices that hold its ordinary values: for each heap, or each part of a cycle."""
    low, high = limits(column)
    step = column.step if column.rounded else 0.0

    def near_the_data(origin: float, period: float) -> float:
        return origin + period * round((low - origin) / period) if math.isfinite(low) else origin

    for period, slot in _cycles(column):
        slot = max(slot, step)
        if step and period > slot and not (period % slot or slot % step):
            origin = near_the_data(column.origin, period)
            starts = (origin + k * slot for k in range(round(period / slot)))
            return [Lattice(start, step, round(slot / step), period) for start in starts]
    found = []
    for fine, coarse in zip([step, *column.heaps], [*column.heaps, None], strict=True):
        if not fine or (math.isfinite(high - low) and high - low > MOST_CELLS * fine):
            found.append(Lattice())
        elif coarse is None:
            found.append(Lattice(near_the_data(column.origin, fine), fine, 1, fine))
        else:
            found.append(
                Lattice(near_the_data(0, coarse) + fine, fine, round(coarse / fine) - 1, coarse)
            )
    return found


def _cycles(column: Column) -> list[tuple[float, float]]:
    """The periods that a date's range spans several times, each with the length of its parts."""
    if not column.cycles:
        return []
    cycles = [(MONTHS_IN_A_YEAR, 1)] if column.dates.get("months") else [(WEEK, HOUR), (DAY, HOUR)]
    low, high = limits(column)
    return [(period, slot) for period, slot in cycles if high - low >= FEWEST_CYCLES * period]


class Lattices(KeepsPrecision):
    """Many lattices at once. In each method, `which` names one for each value.

    A member's cell is the stretch of the line whose probability it takes. The cells of a lattice
    tile the line, so its members' probabilities sum to one.
    """

    table: Tensor
    continuous: Tensor
    skipped: Tensor
    shifted: Tensor
    before: Tensor

    def __init__(self, lattices: list[Lattice], skipped: list[list[float]]) -> None:
        """`skipped` lists for each lattice the values that it leaves out, if it holds them."""
        super().__init__()
        table = torch.tensor(lattices, dtype=torch.float64).reshape(-1, 4)
        self.register_buffer("continuous", table[:, 1] == 0, persistent=False)
        table[:, 1::2] = table[:, 1::2].where(table[:, 1:2] > 0, 1)
        self.register_buffer("table", table, persistent=False)
        keys, shifted, before = [], [], [0]
        for i, values in enumerate(skipped):
            numbers = torch.tensor(sorted(values) if lattices[i].step else [], dtype=torch.float64)
            which = torch.full(numbers.shape, i)
            numbers = numbers[self.holds(which, numbers, table[i, 1] * SLACK**3)]
            places = self._place(which[: len(numbers)], numbers)
            keys.append(_key(which[: len(numbers)], places))
            shifted.append(keys[-1] - torch.arange(len(numbers)))
            before.append(before[-1] + len(numbers))
        none = torch.zeros(0, dtype=torch.long)
        self.register_buffer("skipped", torch.cat([none, *keys]), persistent=False)
        self.register_buffer("shifted", torch.cat([none, *shifted]), persistent=False)
        self.register_buffer("before", torch.tensor(before), persistent=False)

    def _fields(self, which: Tensor) -> tuple[Tensor, ...]:
        return self.table.index_select(0, which.flatten()).view(*which.shape, 4).unbind(-1)

    def holds(self, which: Tensor, values: Tensor, tolerance: Tensor) -> Tensor:
        origin, step, run, period = self._fields(which)
        within = (values - origin + step / 2) % period - step / 2
        count = (within / step).round()
        return (
            ((within - count * step).abs() <= tolerance) & (count < run) & ~self.continuous[which]
        )

    def _place(self, which: Tensor, values: Tensor) -> Tensor:
        """The number of the first member from each value on, skipped ones included."""
        origin, step, run, period = self._fields(which)
        periods = ((values - origin) / period).floor()
        within = ((values - origin - periods * period) / step - SLACK).ceil()
        return periods * run + within.minimum(run)

    def _index(self, which: Tensor, place: Tensor) -> Tensor:
        return place - (
            torch.searchsorted(self.skipped, _key(which, place)) - self.before.take(which)
        )

    def _unskipped(self, which: Tensor, index: Tensor) -> Tensor:
        passed = torch.searchsorted(self.shifted, _key(which, index), right=True)
        return index + (passed - self.before.take(which))

    def at_least(self, which: Tensor, values: Tensor) -> Tensor:
        """The index of the first member from each value on."""
        return self._index(which, self._place(which, values))

    def above(self, which: Tensor, values: Tensor) -> Tensor:
        """The index of the first member beyond each value."""
        return self.at_least(which, values + 2 * SLACK * self.table[which, 1])

    def value(self, which: Tensor, index: Tensor) -> Tensor:
        origin, step, run, period = self._fields(which)
        place = self._unskipped(which, index)
        return origin + (place / run).floor() * period + place % run * step

    def _even(self, which: Tensor) -> tuple[Tensor, Tensor]:
        """Where member 0 would lie, and the spacing, if each run were spread over its period."""
        origin, step, run, period = self._fields(which)
        return origin + (run - 1) / 2 * (step - period / run), period / run

    def edges(self, which: Tensor, index: Tensor, count: int) -> Tensor:
        """Where the cells of so many indices start, from each one on: (count, ...)."""
        zero, spacing = self._even(which)
        steps = torch.arange(-1, count, device=index.device).view(-1, *[1] * index.ndim)
        places = self._unskipped(which, index + steps)
        return zero + (places[:-1] + places[1:]) / 2 * spacing

    def edge(self, which: Tensor, index: Tensor) -> Tensor:
        """Where the cell of each index starts."""
        return self.edges(which, index, 1)[0]

    def containing(self, which: Tensor, positions: Tensor) -> Tensor:
        """The index of the cell that each position lies in."""
        zero, spacing = self._even(which)
        index = self._index(which, ((positions - zero) / spacing).round())
        return index - (positions < self.edge(which, index)).double()


def _key(which: Tensor, place: Tensor) -> Tensor:
    """One sorted key for a lattice and a place in it."""
    limit = KEY_RANGE // 2 - 1
    return (
        which * KEY_RANGE + place.detach().nan_to_num().clamp(-limit, limit).long()
    ).contiguous()
