"""Filling from a layer that gives any column's distribution given any others."""

from typing import cast

import torch
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.exact import ColumnLayer, ExactCodec
from flowzoo.tables.filling.imputer import Imputer

# Two Fibonacci numbers, whose lattice covers the square of a state's and a number's noise evenly.
POINTS, STRIDE = 89, 55
DRAWS_AT_ONCE = 1 << 15


class Answering(Imputer):
    """A draw takes the empty cells in turn, each given those before. No chain is needed."""

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.codec, self.layer = cast(ExactCodec, flow.codec), cast(ColumnLayer, flow.layers[0])
        counts = torch.arange(POINTS, dtype=torch.float64)
        self.even = torch.special.ndtri(
            (torch.stack([counts, counts * STRIDE % POINTS]) + 0.5) / POINTS
        )

    def fill(self, rows: Tensor, given: Tensor, draws: int | None) -> Tensor:
        rows, given = (part.repeat_interleave(draws or 1, 0) for part in (rows, given))
        filled, varying = rows.clone(), self.codec.varying
        for i in self.codec.constant:
            filled[:, i] = self.codec.columns[i].points[0]
        size = min(self.flow.chunk_rows, DRAWS_AT_ONCE // (1 if draws else POINTS))
        for column in torch.randperm(len(varying)).tolist() if draws else range(len(varying)):
            (gaps,) = rows[:, varying[column]].isnan().nonzero(as_tuple=True)
            for part in gaps.split(size) if len(gaps) else ():
                # A median or a mode is given what the row had. Only the rules see other fillings.
                shown = ~(filled if draws else rows)[part][:, varying].isnan()
                answers = self._answer(filled[part], shown, given[part], column, bool(draws))
                filled[part, varying[column]] = answers
        return filled.unflatten(0, (-1, draws or 1))

    def _answer(
        self, rows: Tensor, shown: Tensor, given: Tensor, column: int, drawn: bool
    ) -> Tensor:
        codec, at = self.codec, slice(column, column + 1)
        x = codec.placed(rows, rows.new_full((len(rows), *codec.shape), 0.5))[0]
        z = rows.new_empty(2, len(rows), 1).normal_() if drawn else self.even[:, None].to(rows)
        binding = ~rows[:, codec.varying].isnan()
        z = z.expand(2, len(rows), -1)
        states, numbers, chances = self.layer.answer(
            x, shown, binding, column, z, self.context(given)
        )
        if not drawn and codec.columns[codec.varying[column]].levels:
            states, numbers = chances.argmax(1, keepdim=True), numbers[:, :1]
        values = codec.variables.values(states.reshape(-1, 1), numbers.reshape(-1, 1), at)
        return values.view_as(states).nanmedian(1).values
