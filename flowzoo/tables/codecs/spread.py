"""The codec that spreads each discrete value over a stretch of the line, for any layers."""

import math
from typing import Any

import torch
from torch import Tensor

from flowzoo.flow.box import Box
from flowzoo.flow.codec import Noise
from flowzoo.tables.codecs.cells import Sorted
from flowzoo.tables.codecs.circles import Circles
from flowzoo.tables.codecs.edges import Edge
from flowzoo.tables.codecs.gaussian import Gaussian
from flowzoo.tables.codecs.levels import Levels
from flowzoo.tables.codecs.table import UNLIKELY, Layout, TableCodec
from flowzoo.tables.scaler import Scaler, Scaling

NEGLIGIBLE_STEP = 1e-5  # of the fence's width; training does not smooth over a finer one


class SpreadCodec(TableCodec):
    """x holds three groups of coordinates, in this order.

    1. A state for each column with atoms or empty cells, which says whether its cell is ordinary.
    2. A level for each counted column: a category, or an integer with few values.
    3. A number for each other column, with its bounds opened, centred and scaled.

    Constants and copies have none. Where a cell is not ordinary its own coordinate means nothing,
    and gets noise from a Gaussian given the rest of the row, so that it disturbs no relation.
    `scaling` is how the numbers are centred and scaled.
    """

    unit: Tensor
    step: Tensor
    first: Tensor
    reach: Tensor

    def __init__(self, layout: Layout, scaling: Scaling = "standard") -> None:
        super().__init__(layout)
        columns, cells, self.scaling = self.columns, self.cells, scaling
        counted = [i for i, c in enumerate(columns) if c.counted]
        numbers = [i for i, c in enumerate(columns) if not (c.counted or c.levels or c.terms)]
        self.counted, self.numbers = counted, numbers
        self.owners = cells.stateful + counted + numbers
        """The column that each coordinate of x belongs to."""
        self.shape = (len(self.owners),)
        self.groups = [len(cells.stateful), len(counted), len(numbers)]
        widths = [_smoothing(columns[i]) for i in numbers]
        self.noisy = self.discrete or self.circular or any(widths)
        self.plain = not self.noisy and all(c.kind == "continuous" for c in columns)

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
        self.circles, self.scaler = Circles(plain), Scaler(len(numbers))
        self.filler = Gaussian(sum(self.groups[1:]) if cells.stateful else 0)
        vectors = {
            "unit": units,
            "step": [*map(max, widths, units)],
            "reach": [c.fence[1] - c.fence[0] if c.fence else 1 for c in columns],
            "first": [c.span[0] if c.span else 0 for c in levelled],
        }
        for name, values in vectors.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64), persistent=False)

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

    def fill_in(self, box: Box) -> None:
        uppers = self.upper.index.tolist()
        for lower, i in enumerate(self.lower.index.tolist()):
            if i not in uppers:
                continue
            column, upper, at = self.columns[self.numbers[i]], uppers.index(i), i - self.groups[2]
            low, center, scale = (
                self.lower.bound[lower],
                self.scaler.center[i],
                self.scaler.scale[i],
            )
            box.bounded[at], box.low[at] = True, (low - center) / scale
            box.width[at] = (self.cells.high[self.numbers[i]] + self.unit[i] / 2 - low) / scale
            box.top[at] = (self.upper.bound[upper] - center) / scale
            box.softness[0, at] = self.lower.softness[lower] / scale
            box.softness[1, at] = self.upper.softness[upper] / scale
            box.period[at] = (column.period[1] - column.period[0] if column.period else 0) / scale

    def _indices(self, cells: Sorted) -> Tensor:
        return torch.cat([cells.states, cells.values[:, self.counted] - self.first], 1)

    def place(
        self,
        cells: Sorted,
        noise: Tensor,
        width: Tensor,
        exact: bool = False,
        other: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """x, with NaN for the value of a cell that is not ordinary, and the log-slopes."""
        index, numbers = self._indices(cells), cells.values[:, self.numbers]
        absent = torch.cat([index, numbers], 1).isnan()
        levels, log_levels = self.levels(index.nan_to_num(), noise[:, : index.shape[1]])
        numbers, log_chance = self.circles.unrolled(numbers, noise[:, index.shape[1] :], other)
        numbers = torch.where(numbers.isnan(), self.scaler.center, numbers)
        y, log_lower = self.lower(numbers + width * (noise[:, index.shape[1] :] - 0.5), exact)
        y, log_upper = self.upper(y, exact)
        x = torch.cat([levels, self.scaler(y)], 1)
        log_numbers = log_lower + log_upper - self.scaler.scale.log() - log_chance
        log_slope = torch.cat([log_levels, log_numbers], 1)
        return x.masked_fill(absent, torch.nan), log_slope.masked_fill(absent, 0)

    def encode(
        self, rows: Tensor, noise: Noise = None, other: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if self.plain:
            return self.scaler(rows), -self.scaler.scale.log().sum()
        # Only training spreads a value over its rounding step. A score is that of the value itself.
        width, exact = (
            self.step if isinstance(noise, Tensor) else self.unit,
            isinstance(noise, float),
        )
        if noise is None and self.discrete:
            noise = self.own_noise(rows)
        elif not isinstance(noise, Tensor):
            noise = rows.new_full((len(rows), *self.shape), 0.5, dtype=torch.float64)
        cells, noise = self.cells.sort(rows), noise.double().clamp(min=1e-8)
        x, log_slope = self.place(cells, noise, width, exact, other)
        correction = log_slope.sum(1) + self.beyond(cells)
        states = self.groups[0]
        if states:
            values, log_noise = self.filler.fill(
                x[:, states:], torch.special.ndtri(noise[:, states:])
            )
            x, correction = torch.cat([x[:, :states], values], 1), correction - log_noise
        return self.marked(x, cells), correction

    def beyond(self, cells: Sorted) -> Tensor:
        """A value past a soft bound is scored as one on it, times a heavy tail of little weight."""
        tail = math.log(UNLIKELY) - 2 * (cells.beyond / self.reach).log1p()
        return tail.where(cells.beyond > 0, 0).sum(1)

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


def _smoothing(column: Any) -> float:
    width = column.fence[1] - column.fence[0] if column.fence else 0
    return max(column.blur, column.step if column.step > NEGLIGIBLE_STEP * width else 0)
