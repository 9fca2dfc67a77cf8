"""The codec for a layer that gives discrete and rounded values exact probabilities."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Noise
from flowzoo.flow.contracts import Layer, Shape
from flowzoo.tables.codecs.cells import Sorted
from flowzoo.tables.codecs.circles import Circles
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import UNLIKELY, Layout, TableCodec
from flowzoo.tables.codecs.variables import Stretch, Variables
from flowzoo.tables.frames import UNKNOWN_LEVEL
from flowzoo.tables.states import ORDINARY

LEAST_NOISE = 1e-4  # keeps an index's noise from rounding into the next cell
FLOAT32_CELLS = 1e6


class Positions(Protocol):
    """Where on the line a column's number lies. Tensors are (..., rows, n), in float64."""

    def below(self, positions: Tensor) -> Tensor:
        """The CDF."""

    def density(self, positions: Tensor) -> Tensor:
        """Its derivative."""

    def probability(self, cell: Stretch, counted: Tensor) -> Tensor:
        """Of each cell that is `counted`, and else the density at its start."""

    def at(self, z: Tensor) -> Tensor:
        """The positions at which the CDF is Φ(z)."""


class Answer(NamedTuple):
    """One column's distribution in each of some rows.

    Args:
        chances: of its states, (rows, states).
        numbers: from states that broadcast to (..., rows, 1), to their numbers' `Positions`.
    """

    chances: Tensor
    numbers: Callable[[Tensor], Positions]


class _TableShape(tuple[int, ...]):
    """The shape of x, which tells a `ColumnLayer` what its coordinates are."""

    variables: Variables
    alone: bool


class ColumnLayer(Layer):
    """A first layer that takes a fitted table's `variables`, in float64, instead of spread values.

    Anywhere else its variables are plain continuous ones.

    Args:
        shape, context: the shape of a row, and how many values condition it.

    Attributes:
        on_table: whether its variables are a fitted table's.
        alone: whether it is that table's whole model, under a normal prior.
    """

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, context)
        self.on_table = isinstance(shape, _TableShape)
        self.alone = isinstance(shape, _TableShape) and shape.alone
        self.variables = (
            shape.variables if isinstance(shape, _TableShape) else Variables(self.features)
        )

    def answer(
        self, x: Tensor, shown: Tensor, binding: Tensor, column: int, context: Tensor | None
    ) -> Answer:
        """A column's distribution given any others.

        Args:
            x: encoded rows.
            shown: which of their columns are known, (rows, columns).
            binding: those, and any others with which the answer must keep the rules.
            column: the one asked for.
            context: the encoded context.
        """
        raise FlowzooError(f"{type(self).__name__} gives no column's distribution given others.")


class ExactCodec(TableCodec):
    """x holds each cell's state and number, as `Variables` describes. Nothing here is fitted.

    With `alone`, the layer is the whole model and its prior is normal, so noise changes no score.
    """

    precision = torch.float64
    noisy = True

    def __init__(self, layout: Layout, alone: bool = True) -> None:
        super().__init__(layout)
        self.varying = [
            i
            for i, c in enumerate(self.columns)
            if not c.terms and (c.kind != "constant" or c.missing)
        ]
        self.constant = [
            i for i, c in enumerate(self.columns) if c.levels and i not in {*self.varying}
        ]
        self.variables = Variables([self.columns[i] for i in self.varying], layout.rules)
        self.circles = Circles([self.columns[i] for i in self.varying])
        self.shape = _TableShape((len(self.variables.stated) + len(self.variables.numbered),))
        self.shape.variables, self.shape.alone, self.alone = self.variables, alone, alone
        self.discrete = self.discrete or self.forms.rounds

    @property
    def lower_bound(self) -> bool:
        return self.discrete and not self.alone

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"exact": {"alone": self.alone}}

    def smooth(self) -> SpreadCodec:
        return SpreadCodec(self.layout, "robust")

    def log_steps(self, rows: Tensor) -> Tensor:
        """A rounded number has the probability of its whole step here."""
        steps = self.forms.step * rows.new_tensor(
            [not (c.counted or c.terms) for c in self.columns]
        )
        ordinary = self.cells.sort(rows).values.isfinite()
        return steps.log().where(ordinary & (steps > 0), 0).sum(1)

    def placed(
        self, rows: Tensor, noise: Tensor, other: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """x for any rows, and the log-density of the noise that stands in for numbers."""
        variables, whole = self.variables, self.widened(rows)
        _, of_states, of_numbers = variables.split(
            noise.double().clamp(LEAST_NOISE, 1 - LEAST_NOISE)
        )
        whole = self.forms.on_steps(whole)[:, self.varying]
        whole, log_chance = self.circles.unrolled(whole, of_numbers, other)
        states, numbers = variables.cells(whole)
        ordinary, counted = variables.kinds(states)
        normal = torch.special.ndtri(of_numbers)
        numbers = (numbers + of_numbers * counted).where(ordinary, normal)
        log_noise = (normal.square() + math.log(math.tau)) / -2 * ~ordinary + log_chance
        return variables.joined(states + of_states, numbers), log_noise[:, variables.numbered].sum(
            1
        )

    def encode(
        self, rows: Tensor, noise: Noise = None, other: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        rows = rows if rows.is_floating_point() else rows.double()
        trained_on = self.training and isinstance(noise, Tensor)
        if noise is None and not self.alone:
            noise = self.own_noise(rows)
        elif not isinstance(noise, Tensor):
            noise = rows.new_full((len(rows), *self.shape), 0.5)
        x, log_noise = self.placed(rows, noise, other)
        if trained_on:  # those rows have been checked
            return x, -log_noise
        cells = self.cells.sort(rows)
        return self.marked(x, cells), self.of_constants(cells) - log_noise

    def of_constants(self, cells: Sorted) -> Tensor:
        """The log-probability of the columns that never varied."""
        return (cells.beyond[:, self.constant] > 0).sum(1).double() * math.log(UNLIKELY)

    def rows_of(self, states: Tensor, numbers: Tensor) -> Tensor:
        values = self.variables.values(states, numbers)
        new = (states == ORDINARY) & ~self.variables.kinds(states)[0]
        rows = values.new_zeros(len(values), *self.row_shape)
        rows[:, self.varying] = values.masked_fill(new, UNKNOWN_LEVEL)
        for i in self.constant:
            rows[:, i] = self.columns[i].points[0]
        return self.polished(self.cells.with_copies(self.wrapped(rows)))

    def decode(self, x: Tensor) -> Tensor:
        states, _, numbers = self.variables.split(x.double().nan_to_num())
        return self.rows_of(states, numbers).masked_fill(x.isnan().any(1, keepdim=True), torch.nan)

    def rounded(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        """float32 cannot hold a large whole number, or a small spread around a large value."""
        for column in (column for column in self.columns if not column.labelled):
            size = max(map(abs, [*column.points, *column.minor, *column.fence]), default=0)
            width = (column.fence[1] - column.fence[0]) / 1e4 if column.fence else 1
            if size > FLOAT32_CELLS * (column.step or width) or 0 < size < 1e-25 or size > 1e30:
                return rows
        return rows.to(dtype)

    def random_rows(self, count: int, spread: float) -> Tensor:
        variables = self.variables
        chances = torch.rand(count, variables.starts[-1]) * ~variables.closed
        states = torch.stack([part.argmax(1) for part in chances.split(variables.sizes, 1)], 1)
        low, high = variables.low.nan_to_num(neginf=-1), variables.high.nan_to_num(posinf=1)
        positions = torch.lerp(low, high, torch.rand(states.shape, dtype=torch.float64))
        return self.rows_of(states, variables.number_at(states, positions))
