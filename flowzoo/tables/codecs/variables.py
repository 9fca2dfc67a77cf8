"""A table's columns as a layer sees them that gives discrete values exact probabilities."""

import math
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.flow.precision import KeepsPrecision
from flowzoo.tables.codecs.forms import limits
from flowzoo.tables.codecs.lattices import Lattice, Lattices, lattices_of
from flowzoo.tables.columns import Column, plain_columns
from flowzoo.tables.rules import Rule, Rules
from flowzoo.tables.states import ORDINARY, UNKNOWN, States

NONE = -1


class Limits(NamedTuple):
    """What other columns allow some.

    Args:
        forbidden: for each row and each state of those columns, if any state is.
        low, high: the bounds of their values.
        ruled: whether other columns have narrowed those bounds.
    """

    forbidden: Tensor | None
    low: Tensor
    high: Tensor
    ruled: bool = False


class Stretch(NamedTuple):
    """A stretch of the line for each cell. A continuous value's own is a point.

    Args:
        start, end: its ends.
    """

    start: Tensor
    end: Tensor


class Variables(KeepsPrecision):
    """Each cell has a state and, if the state stands for many values, a number.

    A state is a level, a shared value, emptiness, or a lattice of ordinary values. A number is an
    index into that lattice, or a continuous value. x holds a coordinate for each column with
    several states, and then one for each column with numbers. The fraction of a state or an index
    is noise. Where a state needs no number, that coordinate is standard normal noise.

    Tensors of cells are (rows, columns), and `at` is a slice of the columns.

    Args:
        columns: the columns that vary on their own, or how many plain ones there are.
        rules: that samples must keep.

    Attributes:
        sizes: how many states each column has.
        starts: where each column's states start among those of all columns, and their total.
        stated, numbered: the columns with several states, and those with numbers.
        counted: for each column, whether some of its numbers are indices.
        ranked: the columns whose values have an order.
        worth: for each state, its value in a row, or NaN.
        closed: for each state, whether training rows cannot have it.
        minor: for each state, whether few rows have it.
        empty: for each column, the state of an empty cell.
    """

    worth: Tensor
    closed: Tensor
    minor: Tensor
    lattice: Tensor
    owner: Tensor
    first: Tensor
    last: Tensor
    empty: Tensor
    low: Tensor
    high: Tensor
    tolerance: Tensor
    covered: Tensor

    def __init__(self, columns: list[Column] | int, rules: list[Rule] | None = None) -> None:
        super().__init__()
        columns = plain_columns(columns) if isinstance(columns, int) else columns
        self.states, self.rules = States(columns, minor=True), Rules(columns, rules or [])
        lattices: list[Lattice] = []
        skipped: list[list[float]] = []
        per_state: dict[str, list[float]] = {"worth": [], "lattice": [], "minor": [], "closed": []}
        self.sizes: list[int] = []
        self.counted: list[bool] = []
        for column, worth in zip(columns, self.states.values, strict=True):
            own = [] if column.levels else lattices_of(column)
            if len(own) == 1 and not (column.points or column.minor or column.missing):
                worth = worth[:1]
            ids = [*range(len(lattices), len(lattices) + len(own))] or [NONE]
            size, empty = len(worth) + len(ids) - 1, len(column.points) + 1
            per_state["worth"] += worth + [math.nan] * (size - len(worth))
            per_state["lattice"] += [ids[0], *[NONE] * (len(worth) - 1), *ids[1:]]
            per_state["minor"] += [empty < k < len(worth) for k in range(size)]
            per_state["closed"] += [
                (k == ORDINARY and not own) or (k == empty and not column.missing)
                for k in range(size)
            ]
            self.sizes.append(size)
            self.counted.append(any(lattice.step for lattice in own))
            lattices += own
            skipped += [column.points + column.minor] * len(own)
        self.lattices = Lattices(lattices or [Lattice()], skipped or [[]])
        self.starts = [0, *accumulate(self.sizes)]
        self.stated = [i for i, size in enumerate(self.sizes) if size > 1]
        self.numbered = [i for i, column in enumerate(columns) if not column.levels]
        self.ranked = [i for i, column in enumerate(columns) if not column.labelled]
        ends = torch.tensor([limits(column) for column in columns], dtype=torch.float64)
        buffers = {
            "worth": torch.tensor(per_state["worth"], dtype=torch.float64),
            **{name: torch.tensor(per_state[name]) for name in ("lattice", "minor", "closed")},
            "owner": torch.arange(len(columns)).repeat_interleave(torch.tensor(self.sizes)),
            "first": torch.tensor(self.starts[:-1]),
            "last": torch.tensor(self.sizes) - 1,
            "empty": self.states.empty.clone(),
            "low": ends[:, 0],
            "high": ends[:, 1],
            "tolerance": torch.tensor([c.step / 2 * c.rounded for c in columns]).double(),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        each = torch.arange(self.starts[-1]) - self.first[self.owner]
        bounds = Limits(None, self.low[self.owner], self.high[self.owner], True)
        covered = torch.stack(list(self.allowed(each, bounds, self.owner)))
        self.register_buffer("covered", covered, persistent=False)  # by each state's numbers
        self.closed |= self._outside(self.low[None], self.high[None], slice(0, len(columns)), True)[
            0
        ]

    def __len__(self) -> int:
        return len(self.sizes)

    # Between rows, cells and x.

    def cells(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The states and the numbers of float64 rows whose values lie on their steps."""
        states = self.states(rows)
        (options,) = (self.lattice != NONE).nonzero(as_tuple=True)
        owners = self.owner[options]
        holds = self.lattices.holds(self.lattice[options], rows[:, owners], self.tolerance[owners])
        chosen = holds * (options - self.first[owners])
        chosen = torch.zeros_like(states).scatter_reduce(
            1, owners.expand_as(chosen), chosen, "amax"
        )
        states = chosen.where(states == ORDINARY, states).minimum(self.last)
        which, ordinary, continuous = self._lattices(states, slice(None))
        values = rows.nan_to_num().where(ordinary, 0)
        return states, values.where(continuous, self.lattices.at_least(which, values.detach()))

    def _lattices(self, states: Tensor, at: slice | Tensor) -> tuple[Tensor, Tensor, Tensor]:
        which = self.lattice.take(states + self.first[at])
        ordinary, which = which != NONE, which.clamp(min=0)
        return which, ordinary, self.lattices.continuous.take(which)

    def kinds(self, states: Tensor, at: slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Which cells have a number, and which of those numbers are indices."""
        _, ordinary, continuous = self._lattices(states, at)
        return ordinary, ordinary & ~continuous

    def values(self, states: Tensor, numbers: Tensor, at: slice = slice(None)) -> Tensor:
        """The cells as they stand in a row. An empty cell or a new label is NaN."""
        which, ordinary, continuous = self._lattices(states, at)
        values = numbers.where(continuous, self.lattices.value(which, numbers.detach().floor()))
        return values.where(ordinary, self.worth.take(states + self.first[at]))

    def split(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The states, their noise, and the numbers with theirs."""
        placed, numbers = x.new_full((2, len(x), len(self)), 0.5).unbind()
        placed, numbers = placed.clone(), numbers.clone()
        placed[:, self.stated], numbers[:, self.numbered] = x.tensor_split([len(self.stated)], 1)
        states = placed.detach().floor().long().clamp(min=0).minimum(self.last)
        return states, placed - states, numbers

    def joined(self, of_states: Tensor, of_numbers: Tensor) -> Tensor:
        """Two values for each cell, in the order of the coordinates of x."""
        return torch.cat([of_states[:, self.stated], of_numbers[:, self.numbered]], 1)

    # Where a number's probability comes from.

    def cell(self, states: Tensor, numbers: Tensor, at: slice = slice(None)) -> Stretch:
        which, _, continuous = self._lattices(states, at)
        edges = self.lattices.edges(which, numbers.detach().floor(), 2)
        return Stretch(*numbers.where(continuous, edges))

    def number_at(self, states: Tensor, positions: Tensor, at: slice = slice(None)) -> Tensor:
        """The numbers, without noise, whose cells hold these positions."""
        which, _, continuous = self._lattices(states, at)
        return positions.where(continuous, self.lattices.containing(which, positions.detach()))

    def allowed(self, states: Tensor, limits: Limits, at: slice | Tensor = slice(None)) -> Stretch:
        """The stretch that the cells within the limits cover."""
        if not limits.ruled:
            return Stretch(*self.covered[:, states + self.first[at]])
        which, _, continuous = self._lattices(states, at)
        low, high = limits.low.expand_as(states), limits.high.expand_as(states)
        first = self.lattices.at_least(which, low.detach().nan_to_num(neginf=0))
        after = self.lattices.above(which, high.detach().nan_to_num(posinf=0))
        start = low.where(continuous | low.isinf(), self.lattices.edge(which, first))
        return Stretch(
            start, high.where(continuous | high.isinf(), self.lattices.edge(which, after))
        )

    # Rules.

    def limits(
        self,
        states: Tensor,
        values: Tensor,
        at: slice,
        any_order: bool = False,
        bounds_only: bool = False,
    ) -> Limits:
        """What the rules allow the columns `at`, given the earlier ones.

        With `any_order` they are given all others, where state −1 and the value NaN are unknown.
        With `bounds_only`, no state is forbidden.
        """
        low, high = self.low[None, at], self.high[None, at]
        targets = [
            (k, column)
            for k, where in enumerate(self.rules.places)
            for column in (
                where if any_order or self.rules.rules[k].kind == "one-of" else [max(where)]
            )
            if at.start <= column < at.stop
            if not bounds_only or self.rules.rules[k].kind == "order"
        ]
        if not targets:
            return Limits(None, low, high)
        offset = self.starts[at.start]
        forbidden = states.new_zeros(len(states), self.starts[at.stop] - offset, dtype=torch.bool)
        named = states.where(states <= self.empty, ORDINARY)  # the states that rules know of
        floors, ceilings = values.new_full((2, len(states), at.stop - at.start), math.inf)
        floors, ordered = -floors, False
        for k, column in targets:
            if self.rules.rules[k].kind == "order":
                (smaller, larger), place, ordered = self.rules.places[k], column - at.start, True
                if column == larger:
                    floors[:, place] = floors[:, place].fmax(values[:, smaller].detach())
                else:
                    ceilings[:, place] = ceilings[:, place].fmin(values[:, larger].detach())
            else:
                own = torch.arange(self.sizes[column], device=states.device)
                own = own.where(own <= self.empty[column], ORDINARY)
                start, known = self.starts[column] - offset, named
                if not any_order and column < max(self.rules.places[k]):
                    known = named.masked_fill(self.first > self.starts[column], UNKNOWN)
                forbidden[:, start : start + len(own)] |= self.rules.forbids(k, column, known)[
                    :, own
                ]
        low, high = low.maximum(floors), high.minimum(ceilings)
        if bounds_only:
            return Limits(None, low, high, ordered)
        if ordered:
            forbidden |= self._outside(low, high, at, True) | self._outside(
                floors, ceilings, at, False
            )
        return Limits(forbidden, low, high, ordered)

    def _outside(self, low: Tensor, high: Tensor, at: slice, lattices: bool) -> Tensor:
        """Which lattices have no member within the bounds, or else which other states lie out."""
        states = slice(self.starts[at.start], self.starts[at.stop])
        owner, which = self.owner[states] - at.start, self.lattice[states]
        if not lattices:
            return (self.worth[states] < low[:, owner]) | (self.worth[states] > high[:, owner])
        (some,) = (which != NONE).nonzero(as_tuple=True)
        low, high, which = low[:, owner[some]], high[:, owner[some]], which[some]
        none = self.lattices.at_least(which, low) >= self.lattices.above(which, high)
        outside = none.new_zeros(len(low), len(owner))
        outside[:, some] = none.where(~self.lattices.continuous[which], low >= high)
        return outside
