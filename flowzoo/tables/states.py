"""Which of its column's special values a cell has."""

import math

import torch
from torch import Tensor

from flowzoo.flow.precision import KeepsPrecision
from flowzoo.tables.columns import Column

ORDINARY, UNKNOWN = 0, -1


class States(KeepsPrecision):
    """A cell's state: `ORDINARY`, then each of the column's `points` in turn, then empty.

    A new label counts as ordinary. With `minor`, the minor atoms follow.
    """

    sorted: Tensor
    numbers: Tensor
    empty: Tensor

    def __init__(self, columns: list[Column], minor: bool = False) -> None:
        super().__init__()
        self.values = [
            [math.nan, *c.points, math.nan, *(c.minor if minor else [])] for c in columns
        ]
        self.sizes = [len(values) for values in self.values]
        table = torch.full((len(columns), max(self.sizes, default=1)), math.inf).double()
        for row, values in zip(table, self.values, strict=True):
            row[: len(values)] = row.new_tensor(values).nan_to_num(math.inf)
        ordered, numbers = table.sort(dim=1)
        empty = torch.tensor([len(column.points) + 1 for column in columns], dtype=torch.long)
        for name, buffer in {"sorted": ordered, "numbers": numbers, "empty": empty}.items():
            self.register_buffer(name, buffer, persistent=False)

    def worth(self, rows: Tensor) -> Tensor:
        """The float64 value of each cell's state, which is not finite unless it is a point."""
        places = self.numbers.argsort(1).gather(1, self(rows).T)
        return self.sorted.gather(1, places).T

    def forward(self, rows: Tensor) -> Tensor:
        """(rows, columns). Compared in the rows' own precision, so float32's 0.1 is float64's."""
        cells, known = rows.detach().T.contiguous(), self.sorted.to(rows.dtype)
        place = torch.searchsorted(known, cells).clamp(max=known.shape[1] - 1)
        found = (known.gather(1, place) == cells) & cells.isfinite()
        states = self.numbers.gather(1, place).where(found, ORDINARY).T
        return torch.where(rows.isnan(), self.empty, states)
