"""What the two ways of filling share."""

import torch
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.table import codec_of


class Imputer:
    """A subclass writes `fill`."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.table = flow, codec_of(flow)

    @torch.no_grad()
    def __call__(self, rows: Tensor, context: Tensor | None, draws: int | None = None) -> Tensor:
        """The rows with the median (or the mode) in each gap; or (rows, draws, columns).

        A row stays as it is if it is impossible, lacks a given value, or has a total with several
        of its parts empty.
        """
        cells = self.table.cells
        known, rows = ~rows.isnan(), cells.solve_copies(rows.double())
        encoded = self.flow.encode_context(context)
        given = rows.new_empty(len(rows), 0) if encoded is None else encoded.double()
        possible = (
            ~cells.sort(rows).outside.any(1) & given.isfinite().all(1) & ~cells.unsolved(rows)
        )
        (todo,) = (rows.isnan().any(1) & possible).nonzero(as_tuple=True)
        filled = rows[:, None].repeat(1, draws or 1, 1)
        if len(todo):
            found = self.fill(rows[todo], given[todo], draws)
            filled[todo] = found.where(filled[todo].isnan(), filled[todo])
        # The median of a sum is not the sum of the medians, so copies are computed last.
        flat, known = filled.flatten(0, 1), known.repeat_interleave(draws or 1, 0)
        whole = self.table.polished(cells.with_copies(flat.where(known, self.table.polished(flat))))
        filled = flat.where(known, whole).view_as(filled)
        return filled if draws else filled[:, 0]

    def fill(self, rows: Tensor, given: Tensor, draws: int | None) -> Tensor:
        """(rows, draws or 1, columns), for possible rows and their encoded context."""
        raise NotImplementedError

    def context(self, given: Tensor) -> Tensor | None:
        return given.to(self.flow.dtype) if given.shape[1] else None
