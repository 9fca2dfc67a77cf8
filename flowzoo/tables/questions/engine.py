"""The contract of a way to answer. What a subclass cannot do better is done from its draws."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.questions.circular import from_draws
from flowzoo.tables.questions.law import Law
from flowzoo.tables.questions.query import Query

# Effective draws. A median is then good to 0.09 σ, and a tail of 5% to 0.7%.
FOR_A_CENTRE, FOR_A_LAW = 200, 800
CELLS_AT_ONCE = 1 << 21


class Particles(NamedTuple):
    """Weighted draws of whole rows, (rows, draws, columns), for some `places` of a query.

    A row's weights sum to its effective number of draws.
    """

    places: Tensor
    values: Tensor
    weights: Tensor
    sure: Tensor


class Laws(NamedTuple):
    """A column's distribution in some `places` of a query."""

    places: Tensor
    law: Law
    sure: Tensor


def blocks(places: Tensor, size: int) -> tuple[Tensor, ...]:
    return places.split(max(1, size)) if len(places) else ()


class Engine:
    """Every query is of possible rows. Beside an answer stands whether each row's is sure."""

    rows_at_once = 256
    """For a command, so that its progress shows."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.table = flow, codec_of(flow)

    def draws(self, query: Query, count: int) -> tuple[Tensor, Tensor]:
        """Independent draws of whole rows, (rows, count, columns)."""
        raise NotImplementedError

    def log_prob(self, query: Query) -> tuple[Tensor, Tensor]:
        """Of the cells that are not hidden, in the units of `Flow.log_prob`."""
        raise NotImplementedError

    def everywhere(self, query: Query) -> Tensor:
        return torch.arange(len(query), device=query.rows.device)

    def completed(self, query: Query, values: Tensor) -> Tensor:
        """Draws with the query's known cells, and the copies that follow from both."""
        rows, hidden = query.rows[:, None], query.hidden[:, None]
        flat = values.where(hidden, rows).flatten(0, 1)
        return self.table.cells.with_copies(flat).view_as(values).where(hidden, rows)

    def unfit(self, query: Query, values: Tensor) -> Tensor:
        """Which draws are wild or break a rule, through no fault of the known cells."""
        flat, count = values.flatten(0, 1), values.shape[1]
        unfit = (self.table.forms.wild(flat).view_as(values) & query.hidden[:, None]).any(2)
        given = None if query.given is None else query.given.repeat_interleave(count, 0)
        faults, width = self.table.broken_rules(flat, given), values.shape[2]
        for fault, where in zip(faults, self.table.rules.places, strict=True):
            drawn = query.hidden[:, [i for i in where if i < width]].any(1, keepdim=True)
            unfit |= fault.rows.view_as(unfit) & drawn
        return unfit

    def particles(self, query: Query, effective: int) -> Iterator[Particles]:
        size = CELLS_AT_ONCE // (effective * query.rows.shape[1])
        for places in blocks(self.everywhere(query), size):
            values, sure = self.draws(query[places], effective)
            yield Particles(places, values, values.new_ones(values.shape[:2]), sure)

    def laws(self, query: Query, column: int) -> Iterator[Laws]:
        for places, values, weights, sure in self.particles(query, FOR_A_LAW):
            yield Laws(
                places, from_draws(self.table.columns[column], values[..., column], weights), sure
            )

    def centres(self, query: Query) -> tuple[Tensor, Tensor]:
        """The rows with the median, or the likeliest level, in each needed cell."""
        rows, all_sure = query.rows.clone(), query.hidden.new_ones(len(query))
        for places, values, weights, sure in self.particles(query, FOR_A_CENTRE):
            all_sure[places], needed = sure, query.needed[places]
            for i in needed.any(0).nonzero()[:, 0].tolist():
                column, some = self.table.columns[i], needed[:, i]
                cells, weight = values[some, :, i], weights[some]
                found = (
                    from_draws(column, cells, weight).centre()
                    if column.levels or column.period
                    else None
                )
                rows[places[some], i] = _median(cells, weight) if found is None else found
        return rows, all_sure


def _median(values: Tensor, weights: Tensor) -> Tensor:
    values, order = values.sort(1)
    totals = (weights.gather(1, order) * values.isfinite()).cumsum(1)
    return values.gather(1, torch.searchsorted(totals, totals[:, -1:] / 2))[:, 0]
