"""The questions on tensors: which cells count as known, and which engine takes which rows."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from flowzoo.flow.codec import Fault
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import evaluating
from flowzoo.flow.windings import summed
from flowzoo.tables.codecs.exact import ExactCodec
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.questions.common import Common
from flowzoo.tables.questions.direct import Direct
from flowzoo.tables.questions.engine import Engine, Laws
from flowzoo.tables.questions.predictive import Predictive
from flowzoo.tables.questions.query import Query
from flowzoo.tables.questions.sampler import Sampler
from flowzoo.tables.questions.seeding import fixed_seed
from flowzoo.tables.questions.totals import Totals
from flowzoo.tables.remarks import no_score

UNSURE = "the answer is rough, since the sampler found too few good draws"
GUESS = "the answer is a guess, since "
T = TypeVar("T")


class Reply(NamedTuple, Generic[T]):
    """An answer for each row, and all that the user should hear about some of them."""

    value: T
    remarks: list[Fault]


def _because(outcome: str, faults: list[Fault]) -> list[Fault]:
    return [fault._replace(reason=f"{outcome}, because {fault.reason}") for fault in faults]


class Asking:
    """Rows are as the codec takes them. Only draws depend on torch's generator, or move it."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.codec = flow, codec_of(flow)
        self.engine: Engine = Direct(flow) if isinstance(flow.codec, ExactCodec) else Sampler(flow)

    @contextmanager
    def _asked(self, seeded: bool = True) -> Iterator[None]:
        with evaluating(self.flow), fixed_seed(self.flow.device) if seeded else nullcontext():
            yield

    def _query(self, rows: Tensor, given: Tensor | None, hidden: Tensor, needed: Tensor) -> Query:
        device = self.flow.device
        given = None if given is None else given.to(device).expand(len(rows), -1)
        rows, hidden = self.codec.widened(rows.to(device)), hidden.to(device).expand_as(rows)
        query = Query(
            rows, hidden, hidden & needed.to(device), given, self.flow.encode_context(given)
        )
        return query.hiding(hidden)

    def faults(self, rows: Tensor, given: Tensor | None, hidden: Tensor) -> list[Fault]:
        """Why some rows can have no answer."""
        cells = self.codec.cells
        faults = self.codec.faults(rows := cells.solve_copies(rows), given, hidden)
        beyond = hidden & (cells.sort(rows).beyond > 0)
        faults += self._for_columns("its total puts {} beyond its bounds", beyond)
        if given is not None and not self.codec.given:
            faults.append(Fault("its context is not finite", ~given.isfinite().all(1)))
        return faults

    def _routed(
        self, query: Query, by_samples: bool = True
    ) -> Reply[list[tuple[Engine, Tensor, Query]]]:
        """Each engine with its rows of the query, and why the other rows have no answer."""
        cells = self.codec.cells
        faults = self.faults(query.rows, query.given, query.hidden)
        query.rows = cells.solve_copies(query.rows)
        query.hidden = query.hidden & query.rows.isnan()
        # A total has a value only if all its parts have.
        valued = (query.needed | ~query.rows.isnan())[:, cells.copies]
        parts = valued.double() @ cells.terms.abs().T > 0
        query.needed = query.hidden & (query.needed | parts)
        possible = ~torch.stack(
            [query.hidden.new_zeros(len(query)), *(f.rows for f in faults)]
        ).any(0)
        unsolved = cells.unsolved(query.rows)
        common, plain = Common(self.flow), possible & ~unsolved
        matched = plain & (by_samples and common.takes(query))
        routes = [
            (self.engine, plain & ~matched),
            (common, matched),
            (Totals(self.engine), possible & unsolved),
        ]
        found = [
            (engine, rows.nonzero()[:, 0], query[rows]) for engine, rows in routes if rows.any()
        ]
        return Reply(found, faults)

    def _for_columns(self, words: str, cells: Tensor) -> list[Fault]:
        """A fault for each column that has some of these cells, with its name in the words."""
        places = cells.any(0).nonzero()[:, 0].tolist()
        return [Fault(words.format(f"'{self.codec.columns[i].name}'"), cells[:, i]) for i in places]

    def broken_rules(self, rows: Tensor, given: Tensor | None, hidden: Tensor) -> list[Fault]:
        """The rules that known cells break."""
        found = zip(self.codec.broken_rules(rows, given), self.codec.rules.places, strict=True)
        return [
            fault._replace(
                rows=fault.rows & ~hidden[:, [i for i in where if i < rows.shape[1]]].any(1)
            )
            for fault, where in found
        ]

    def _without_new_labels(self, query: Query) -> Reply[Query]:
        """A label that the model never saw counts as hidden. Other novelties get a remark."""
        new = (self.codec.cells.sort(query.rows).beyond > 0) & self.codec.forms.closed
        query = query.hiding(new)
        remarks = self._for_columns("{} is ignored, since its value is new", new)
        wild = self.codec.forms.wild(query.rows)
        remarks += self._for_columns(GUESS + "{} lies beyond all that training saw", wild)
        for rule in self.broken_rules(query.rows, query.given, query.hidden):
            remarks.append(rule._replace(reason=f"{GUESS}it breaks the rule that {rule.reason}"))
        return Reply(query, remarks)

    def _laws(self, query: Query, column: int) -> Reply[Predictive]:
        routes, faults = self._routed(query)
        parts = [
            Laws(rows[places], law, sure)
            for engine, rows, some in routes
            for places, law, sure in engine.laws(some, column)
        ]
        unsure = query.hidden.new_zeros(len(query))
        for part in parts:
            unsure[part.places] = ~part.sure
        found = Predictive(self.codec.columns[column], len(query), parts, query.rows.device)
        return Reply(found, [*_because("no prediction", faults), Fault(UNSURE, unsure)])

    def predictive(
        self, rows: Tensor, given: Tensor | None, column: int, absent: Tensor
    ) -> Reply[Predictive]:
        """A column given the others. Nothing is known of the `absent` columns.

        That a cell is empty is evidence, if the row has gaps only where training had some.
        """
        asked = torch.arange(rows.shape[1], device=rows.device) == column
        ignored = absent.to(asked) | asked
        gaps = rows.isnan() & ~ignored
        usual = asked.new_tensor([c.missing for c in self.codec.columns])
        unusual = (gaps & ~usual).any(1, keepdim=True)
        with self._asked():
            query = self._query(rows, given, ignored | (gaps & unusual), asked)
            # One impossible cell, such as a first fraction among whole numbers, spoils no row.
            outside = self.codec.cells.sort(query.rows).outside
            query, notes = self._without_new_labels(
                self._with_empty_totals_hidden(query.hiding(outside))
            )
            notes += self._for_columns("{} is ignored, since it is outside its kind", outside)
            found, remarks = self._laws(query, column)
        return Reply(found, remarks + notes)

    def _with_empty_totals_hidden(self, query: Query) -> Query:
        """A total is empty just when a part is, so its being so says nothing more."""
        copies = query.hidden.new_tensor([bool(column.terms) for column in self.codec.columns])
        return query.hiding(query.rows.isnan() & copies)

    def completed(
        self, rows: Tensor, given: Tensor | None, hidden: Tensor, needed: Tensor, draws: int | None
    ) -> Reply[Tensor]:
        """(rows, draws, columns). Without `draws`, each cell gets its median or likeliest level."""
        with self._asked(seeded=draws is None):
            asked = self._query(rows, given, hidden, needed)
            (todo,) = asked.hidden.any(1).nonzero(as_tuple=True)
            query, notes = self._without_new_labels(asked[todo])
            routes, faults = self._routed(query)
            values, unsure = (
                asked.rows[:, None].repeat(1, draws or 1, 1),
                todo.new_zeros(len(todo)).bool(),
            )
            for engine, places, some in routes:
                found, sure = engine.draws(some, draws) if draws else engine.centres(some)
                found = found.view(len(some), draws or 1, -1)
                values[todo[places]], unsure[places] = (
                    self._in_form(asked[todo[places]], found),
                    ~sure,
                )
        everywhere = asked.hidden.new_zeros(len(asked))
        remarks = [*_because("left empty", faults), Fault(UNSURE, unsure), *notes]
        return Reply(
            values, [f._replace(rows=everywhere.index_put((todo,), f.rows)) for f in remarks]
        )

    def _in_form(self, query: Query, values: Tensor) -> Tensor:
        """The hidden cells on their steps. Medians do not add up, so copies are computed last."""
        rows, hidden = query.rows[:, None], query.hidden[:, None]
        values = self.codec.forms.on_steps(values.flatten(0, 1)).view_as(values).where(hidden, rows)
        flat = self.codec.forms.on_steps(self.codec.cells.with_copies(values.flatten(0, 1)))
        return flat.view_as(values).where(hidden, rows)

    def fill(self, rows: Tensor, given: Tensor | None, draws: int | None) -> Reply[Tensor]:
        return self.completed(rows, given, rows.isnan(), rows.isnan(), draws)

    def _around_circles(self, engine: Engine, query: Query) -> tuple[Tensor, Tensor]:
        """The marginal, summed over the places that each circular value has on the line."""
        if not self.codec.circular:
            return engine.log_prob(query)
        owner, other = self.codec.cells.circles.places(query.rows)
        log_prob, sure = engine.log_prob(replace(query[owner], other=other))
        return summed(log_prob, owner, len(query)), owner[sure].bincount(minlength=len(query)) > 0

    def log_prob(self, rows: Tensor, given: Tensor | None, columns: list[int]) -> Reply[Tensor]:
        """The marginal of these columns. A total without all its parts is the last factor."""
        codec, places = self.codec, torch.arange(rows.shape[1], device=self.flow.device)
        hidden = ~torch.isin(places, places.new_tensor(columns))
        if not hidden.any():
            with self._asked():
                return Reply(self.flow.log_prob(rows, given), [])
        lacking = (hidden.double() @ codec.cells.terms.abs() > 0).tolist()
        totals = [
            i
            for i, lacks in zip(codec.cells.copies, lacking, strict=True)
            if lacks and i in columns
        ]
        with self._asked():
            query = self._query(
                rows, given, hidden | torch.isin(places, places.new_tensor(totals)), hidden & False
            )
            routes, faults = self._routed(query, by_samples=False)
            log_prob, unsure = (
                query.rows.new_full((len(query),), -torch.inf),
                query.hidden.new_zeros(len(query)),
            )
            for engine, some_rows, some in routes:
                log_prob[some_rows], sure = self._around_circles(engine, some)
                unsure[some_rows] = ~sure
            for k, total in enumerate(totals):
                later = torch.isin(places, places.new_tensor(totals[k:]))
                law = self._laws(
                    self._query(rows, given, hidden | later, places == total), total
                ).value
                unsure |= ~law.sure & log_prob.isfinite()
                log_prob += law.log_prob(rows[:, total]).where(log_prob.isfinite(), 0)
        for fault in faults:
            log_prob.masked_fill_(fault.rows & fault.empty, torch.nan)
        return Reply(log_prob, [*map(no_score, faults), Fault(UNSURE, unsure)])
