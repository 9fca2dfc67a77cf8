"""The codec of a table whose columns may be of any kind."""

import copy
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Codec, Fault, Noise, as_tensor
from flowzoo.flow.noise import keyed_noise
from flowzoo.tables import frames
from flowzoo.tables.codecs.cells import Cells, Sorted
from flowzoo.tables.codecs.edges import Edge
from flowzoo.tables.codecs.gaussian import Gaussian
from flowzoo.tables.codecs.levels import Levels
from flowzoo.tables.columns import Column
from flowzoo.tables.context import GivenColumns
from flowzoo.tables.scaler import Scaler, Scaling

if TYPE_CHECKING:
    import pandas as pd


class TableCodec(Codec):
    """x holds three groups of coordinates, in this order.

    1. A state for each column with atoms or empty cells, which says whether its cell is ordinary.
    2. A level for each counted column: a category, or an integer with few values.
    3. A number for each other column, with its bounds opened, centred and scaled.

    Constants and copies have none. Where a cell is not ordinary its own coordinate means nothing,
    and gets noise from a Gaussian given the rest of the row, so that it disturbs no relation.

    `table` lists the columns in the file's order, the given ones too. `context` counts unnamed
    context values, for a table that has no given columns. `weight` names the rows' weights,
    and `width` counts the training file's columns, those left out too. `scaling` is how the
    numbers are centred and scaled.
    """

    medium = "table"
    unit: Tensor
    step: Tensor
    first: Tensor

    def __init__(
        self,
        table: list[Column],
        context: int = 0,
        weight: str | None = None,
        width: int | None = None,
        scaling: Scaling = "standard",
    ) -> None:
        columns = [column for column in table if not column.given]
        cells = Cells(columns)
        counted = [i for i, c in enumerate(columns) if c.counted]
        numbers = [i for i, c in enumerate(columns) if not (c.counted or c.levels or c.terms)]
        owners = cells.stateful + counted + numbers
        given = [column for column in table if column.given]
        super().__init__((len(columns),), (len(owners),), GivenColumns(given, context))
        self.given, self.scaling = given, scaling
        self.table, self.columns, self.weight = table, columns, weight
        self.cells, self.counted, self.numbers = cells, counted, numbers
        self.width = width or len(table)
        self.owners = owners
        """The column that each coordinate of x belongs to."""
        self.groups = [len(cells.stateful), len(counted), len(numbers)]
        self.plain = all(column == Column(column.name) for column in columns)
        self.discrete = sum(self.groups[:2]) > 0 or any(c.kind == "integer" for c in columns)
        self.noisy = self.discrete or any(columns[i].step for i in numbers)

        levelled, plain = [columns[i] for i in counted], [columns[i] for i in numbers]
        sizes = [len(c.levels) or int(c.span[1] - c.span[0]) + 1 for c in levelled]
        ends = [
            (bool(c.span) and c.low != c.span[0], bool(c.span) and c.high != c.span[1])
            for c in levelled
        ]
        self.levels = Levels(
            cells.state_counts + sizes, [(False, False)] * len(cells.stateful) + ends
        )
        units = [float(c.kind == "integer") for c in plain]
        self.lower = Edge(
            {i: c.low - units[i] / 2 for i, c in enumerate(plain) if c.low is not None}, 1
        )
        self.upper = Edge(
            {i: c.high + units[i] / 2 for i, c in enumerate(plain) if c.high is not None}, -1
        )
        self.scaler = Scaler(len(numbers))
        self.filler = Gaussian(sum(self.groups[1:]) if cells.stateful else 0)
        vectors = {
            "unit": units,
            "step": [max(c.step, unit) for c, unit in zip(plain, units, strict=True)],
            "first": [c.span[0] if c.span else 0 for c in levelled],
        }
        for name, values in vectors.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64), persistent=False)

    def describe(self) -> dict[str, Any]:
        default = asdict(Column(""))
        columns = [
            {k: v for k, v in asdict(column).items() if v != default[k] or k in ("name", "kind")}
            for column in self.table
        ]
        context = 0 if self.given else self.context
        return {
            "type": "table",
            "columns": columns,
            "context": context,
            "weight": self.weight,
            "width": self.width,
        }

    def for_model(self, model: dict[str, Any]) -> "TableCodec":
        return TableCodec(self.table, self.context, self.weight, self.width, model["scaling"])

    def weighted_by(self, weight: str | None) -> "TableCodec":
        """This codec, fitted or not, with another column for the rows' weights."""
        other = copy.copy(self)
        other.weight = weight
        return other

    def summary(self) -> list[tuple[str, str, str]]:
        return [(c.name, "given" if c.given else c.kind, c.details()) for c in self.table]

    def faults(self, rows: Tensor, context: Tensor | None) -> list[Fault]:
        found = self.cells.faults(rows)
        if self.given and context is not None:
            loose = [Column(c.name, missing=c.missing, levels=c.levels) for c in self.given]
            found += Cells(loose).faults(context)
        return found

    def check(self, data: Any) -> Tensor:
        if frames.is_named_row(data, self.columns):
            return self.check(data.to_frame().T)[0]
        rows = as_tensor(
            frames.to_array(data, self.columns) if frames.is_frame(data) else data, "rows"
        )
        if rows.ndim <= 1 and (self.row_shape == (1,) or rows.shape == (0,)):
            rows = rows.reshape(*rows.shape, *self.row_shape)
        if rows.shape[-1:] != self.row_shape:
            raise FlowzooError(
                f"The model takes rows of {len(self.columns)} values, "
                f"but the data have shape {tuple(rows.shape)}."
            )
        return rows

    def frame(self, rows: Tensor, context: Tensor | None, integers: bool = False) -> "pd.DataFrame":
        """Flat rows and their given values, under their names and in the file's order."""
        if self.given and context is not None:
            rows = torch.cat([rows.double(), context.to(rows.device).double()], 1)
        frame = frames.to_frame(rows.double().cpu().numpy(), self.columns + self.given, integers)
        return frame[[column.name for column in self.table]]

    def initialize(self, rows: Tensor, context: Tensor | None) -> None:
        super().initialize(rows, context)
        if self.plain:
            self.scaler.initialize(rows, self.scaling)
            return
        cells = self.cells.sort(rows)
        noise = torch.rand(len(rows), *self.shape, generator=torch.Generator().manual_seed(0))
        noise = noise.to(rows.device).double().clamp(min=1e-7)
        self.levels.initialize(self._indices(cells))
        y = cells.values[:, self.numbers] + self.step * (noise.split(self.groups, 1)[2] - 0.5)
        self.lower.initialize(y)
        # The upper edge comes second, so it must lie where the lower one has put it.
        highs = (self.cells.high[self.numbers] + self.unit / 2)[None]
        self.upper.bound.copy_(self.lower(highs)[0][0, self.upper.index])
        self.upper.initialize(y := self.lower(y)[0])
        self.scaler.initialize(self.upper(y)[0], self.scaling)
        if self.cells.stateful:
            self.filler.initialize(self.place(cells, noise, self.step)[0][:, self.groups[0] :])

    def _indices(self, cells: Sorted) -> Tensor:
        return torch.cat([cells.states, cells.values[:, self.counted] - self.first], 1)

    def place(
        self, cells: Sorted, noise: Tensor, width: Tensor, exact: bool = False
    ) -> tuple[Tensor, Tensor]:
        """x, with NaN for the value of a cell that is not ordinary, and the log-slopes."""
        index, numbers = self._indices(cells), cells.values[:, self.numbers]
        absent = torch.cat([index, numbers], 1).isnan()
        levels, log_levels = self.levels(index.nan_to_num(), noise[:, : index.shape[1]])
        numbers = torch.where(numbers.isnan(), self.scaler.center, numbers)
        y, log_lower = self.lower(numbers + width * (noise[:, index.shape[1] :] - 0.5), exact)
        y, log_upper = self.upper(y, exact)
        x = torch.cat([levels, self.scaler(y)], 1)
        log_slope = torch.cat([log_levels, log_lower + log_upper - self.scaler.scale.log()], 1)
        return x.masked_fill(absent, torch.nan), log_slope.masked_fill(absent, 0)

    def encode(self, rows: Tensor, noise: Noise = None) -> tuple[Tensor, Tensor]:
        if self.plain:
            return self.scaler(rows), -self.scaler.scale.log().sum()
        # Only training spreads a value over its rounding step. A score is that of the value itself.
        width, exact = (
            self.step if isinstance(noise, Tensor) else self.unit,
            isinstance(noise, float),
        )
        if noise is None and self.discrete:
            bits = (rows.detach().float().nan_to_num(-1.2345e-30) + 0.0).view(torch.int32)
            noise = keyed_noise(bits, self.shape)
        elif not isinstance(noise, Tensor):
            noise = rows.new_full((len(rows), *self.shape), 0.5, dtype=torch.float64)
        cells, noise = self.cells.sort(rows), noise.double().clamp(min=1e-8)
        x, log_slope = self.place(cells, noise, width, exact)
        correction, states = log_slope.sum(1), self.groups[0]
        if states:
            values, log_noise = self.filler.fill(
                x[:, states:], torch.special.ndtri(noise[:, states:])
            )
            x, correction = torch.cat([x[:, :states], values], 1), correction - log_noise
        x = x.masked_fill(cells.outside.any(1, keepdim=True), torch.inf)
        return x.masked_fill(cells.unknown.any(1, keepdim=True), torch.nan), correction

    def decode(self, x: Tensor) -> Tensor:
        if self.plain:
            return self.scaler.inverse(x)
        levels, numbers = x.double().split([sum(self.groups[:2]), self.groups[2]], 1)
        states, index = self.levels.inverse(levels.detach().nan_to_num()).split(self.groups[:2], 1)
        values = numbers.new_zeros(len(x), *self.row_shape)
        values[:, self.counted] = index + self.first
        values[:, self.numbers] = self.lower.inverse(
            self.upper.inverse(self.scaler.inverse(numbers))
        )
        return self.cells.restore(values, states).masked_fill(
            x.isnan().any(1, keepdim=True), torch.nan
        )

    def rounded(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        """float32 cannot hold a large whole number, or a small spread around a large value."""
        scale = torch.where(self.unit > 0, 1, self.scaler.scale / 1e3)
        size = self.scaler.center.abs() + 100 * self.scaler.scale
        fixed = [v for c in self.columns if not c.labelled for v in (*c.levels, *c.atoms, *c.span)]
        coarse = (size * torch.finfo(dtype).eps > scale) | (size > 1e30) | (size < 1e-25)
        return rows if coarse.any() or max(map(abs, fixed), default=0) > 2**24 else rows.to(dtype)


def codec_of(flow: Any) -> TableCodec:
    """The codec of a flow that is known to model a table."""
    return flow.codec
