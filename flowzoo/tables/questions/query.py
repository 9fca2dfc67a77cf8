"""Rows of which some cells are hidden."""

from dataclasses import dataclass, replace

from torch import Tensor


@dataclass
class Query:
    """The first three are (rows, columns).

    Attributes:
        rows: in float64. A hidden cell is NaN, and so is one that is known to be empty.
        hidden: the cells that are not known.
        needed: those hidden cells that are known not to be empty.
        given, context: the given columns' values and their encoding, if the model takes any.
        other: which circular cells take their other place, as in `Circles.unrolled`.
    """

    rows: Tensor
    hidden: Tensor
    needed: Tensor
    given: Tensor | None
    context: Tensor | None
    other: Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor) -> "Query":
        given = (
            None if part is None else part[index] for part in (self.given, self.context, self.other)
        )
        return Query(self.rows[index], self.hidden[index], self.needed[index], *given)

    def hiding(self, cells: Tensor) -> "Query":
        rows = self.rows.masked_fill(cells, float("nan"))
        return replace(self, rows=rows, hidden=self.hidden | cells)
