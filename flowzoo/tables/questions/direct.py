"""Answers in closed form, from a layer that gives any column's distribution given any others."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.exact import Answer, ColumnLayer, ExactCodec
from flowzoo.tables.codecs.table import UNLIKELY
from flowzoo.tables.codecs.variables import NONE
from flowzoo.tables.questions.common import kinds_of, matching, pool_of
from flowzoo.tables.questions.engine import Engine, Laws, blocks
from flowzoo.tables.questions.law import VALUES_AT_ONCE, Law
from flowzoo.tables.questions.query import Query
from flowzoo.tables.questions.seeding import drawn_once

MOST_REDRAWS, MOST_ENUMERATED = 10, 34
WORTH_IN_SAMPLES = 100  # of the layer's answer, where little is known


class Answered(Law):
    """A layer's answer for the codec's `variable`, if the cell is not empty."""

    def __init__(self, codec: ExactCodec, variable: int, answer: Answer) -> None:
        variables, self.answer = codec.variables, answer
        own = slice(variables.starts[variable], variables.starts[variable + 1])
        worth, lattice, self.lattices = (
            variables.worth[own],
            variables.lattice[own],
            variables.lattices,
        )
        chances = answer.chances.double() * (worth.isfinite() | (lattice != NONE))
        chances = chances / chances.sum(1, keepdim=True)
        # Each lattice of ordinary values has a place along the first axis.
        (states,) = (lattice != NONE).nonzero(as_tuple=True)
        self.which, self.cost = lattice[states, None, None], max(1, len(states))
        self.shares = chances.T[states, :, None]
        self.numbers = answer.numbers(states[:, None, None]) if len(states) else None
        low, high = (
            end[variable].expand(len(chances), 1) for end in (variables.low, variables.high)
        )
        column = codec.columns[codec.varying[variable]]
        super().__init__(column, worth[worth.isfinite()], chances[:, worth.isfinite()], low, high)

    def ordinary_below(self, values: Tensor) -> Tensor:
        if self.numbers is None:
            return super().ordinary_below(values)
        which = self.which.expand(-1, *values.shape)
        ends = self.lattices.edge(which, self.lattices.above(which, values))
        below = self.numbers.below(values.where(self.lattices.continuous[which], ends))
        return (self.shares * below).sum(0)

    def ordinary_density(self, values: Tensor) -> Tensor:
        if self.numbers is None:
            return super().ordinary_density(values)
        return (self.shares * self.numbers.density(values[None])).sum(0)


class Direct(Engine):
    """A draw, like a marginal, takes the cells in turn, each given those before."""

    rows_at_once = 8192

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.codec, self.layer = cast(ExactCodec, flow.codec), cast(ColumnLayer, flow.layers[0])
        self.varying = self.codec.varying

    def _placed(self, query: Query) -> Tensor:
        noise = query.rows.new_full((len(query), *self.codec.shape), 0.5)
        return self.codec.placed(query.rows, noise, query.other)[0]

    def _answer(self, query: Query, variable: int, binding: Tensor | None = None) -> Answer:
        x, shown = self._placed(query), ~query.hidden[:, self.varying]
        binding = shown if binding is None else binding[:, self.varying]
        answer = self.layer.answer(x, shown, binding, variable, query.context)
        if self._enumerable(shown, variable).all():
            return answer._replace(chances=self._enumerated(x, variable, query.context))
        return answer

    def _in_order(self, shown: Tensor, variable: int) -> Tensor:
        """The rows that show just the earlier columns, for which a layer may have a better way."""
        return (shown == (torch.arange(shown.shape[1], device=shown.device) < variable)).all(1)

    def _enumerable(self, shown: Tensor, variable: int) -> Tensor:
        """The rows that lack only a category of few levels, which is not their last column."""
        variables = self.codec.variables
        few = variable not in variables.numbered and variables.sizes[variable] <= MOST_ENUMERATED
        return ((~shown).sum(1) == 1) & (few and self.codec.alone and variable < len(variables) - 1)

    def _enumerated(self, x: Tensor, variable: int, context: Tensor | None) -> Tensor:
        """The states' chances under the joint density, which is trained longer than the answers."""
        variables = self.codec.variables
        place, closed = (
            variables.stated.index(variable),
            variables.closed[variables.owner == variable],
        )
        (states,) = (~closed).nonzero(as_tuple=True)
        scores = x.new_full((len(x), len(closed)), -torch.inf)
        for some in blocks(states, self.flow.chunk_rows // len(x)):
            each = x.repeat(len(some), 1)
            each[:, place] = some.repeat_interleave(len(x)) + 0.5
            given = None if context is None else context.repeat(len(some), 1)
            scores[:, some] = self.flow.density(each, given).view(len(some), -1).T
        return scores.softmax(1).clamp(min=UNLIKELY / len(closed))

    def _blocks(self, query: Query, rows: Tensor, variable: int, each: int = 1) -> list[Tensor]:
        """These rows, in blocks that are answered in one way and take `each` values a row."""
        shown, size = (
            ~query.hidden[:, self.varying],
            min(self.flow.chunk_rows, VALUES_AT_ONCE // each),
        )
        in_order, enumerable = self._in_order(shown, variable), self._enumerable(shown, variable)
        ways = in_order, enumerable, ~in_order & ~enumerable
        return [part for way in ways for part in blocks((rows & way).nonzero()[:, 0], size)]

    def _lattices(self, variable: int) -> int:
        variables = self.codec.variables
        return max(1, int((variables.lattice[variables.owner == variable] != NONE).sum()))

    def _with_constants(self, query: Query) -> Tensor:
        rows = query.rows.clone()
        for i in self.codec.constant:
            rows[query.hidden[:, i], i] = self.codec.columns[i].points[0]
        return rows

    def laws(self, query: Query, column: int) -> Iterator[Laws]:
        # A copy, a constant, a circle, or a cell that a total has fixed is found from draws.
        asked = query.hidden[:, column] & (column in self.varying)
        asked &= not self.codec.columns[column].period
        others = (~asked).nonzero()[:, 0]
        for places, law, sure in super().laws(query[others], column):
            yield Laws(others[places], law, sure)
        if column in self.varying:
            variable = self.varying.index(column)
            for places in self._blocks(query, asked, variable, self._lattices(variable)):
                law = Answered(self.codec, variable, self._answer(query[places], variable))
                yield Laws(places, law, asked[places])

    def centres(self, query: Query) -> tuple[Tensor, Tensor]:
        """Each is given what the row had. Only the rules see the other fillings."""
        filled = replace(query, rows=self._with_constants(query))
        for variable, column in enumerate(self.varying):
            needed = query.needed[:, column]
            if self.codec.columns[column].period:
                for places, law, _ in self.laws(query[needed], column):
                    filled.rows[needed.nonzero()[places, 0], column] = law.centre()
                continue
            for places in self._blocks(query, needed, variable, self._lattices(variable)):
                part = filled[places]
                answer = self._answer(part, variable, ~part.hidden | ~part.rows.isnan())
                filled.rows[places, column] = Answered(self.codec, variable, answer).centre()
        return filled.rows, query.hidden.new_ones(len(query))

    def draws(self, query: Query, count: int) -> tuple[Tensor, Tensor]:
        each = query[self.everywhere(query).repeat_interleave(count)]
        rows, places = each.rows.clone(), self.everywhere(each)
        for _ in range(MOST_REDRAWS):
            rows[places] = self._drawn(part := each[places])
            places = places[self.unfit(part, rows[places, None])[:, 0]]
            if not len(places):
                break
        values = self.completed(query, rows.view(len(query), count, -1))
        return values, query.hidden.new_ones(len(query))

    def _drawn(self, query: Query) -> Tensor:
        variables = self.codec.variables
        state = replace(query, rows=self._with_constants(query), hidden=query.hidden.clone())
        for variable, column in enumerate(self.varying):
            for places in self._blocks(state, query.hidden[:, column], variable):
                answer, at = self._answer(state[places], variable), slice(variable, variable + 1)
                own = variables.owner == variable
                valued = variables.worth[own].isfinite() | (variables.lattice[own] != NONE)
                may_be_empty = ~query.needed[places, column, None] & ~variables.closed[own]
                states = (answer.chances * (valued | may_be_empty)).multinomial(1)
                numbers = torch.zeros_like(states, dtype=torch.float64)
                if variable in variables.numbered:
                    positions = answer.numbers(states).at(torch.randn_like(numbers))
                    numbers = variables.number_at(states, positions, at)
                state.rows[places, column] = variables.values(states, numbers, at)[:, 0]
                state.hidden[places, column] = False
        return self.codec.polished(self.codec.cells.with_copies(state.rows))

    def _with_counts(self, chances: Tensor, query: Query, variable: int) -> Tensor:
        """The states' chances, moved to their frequencies among the samples that match each row."""
        variables, shown = self.codec.variables, ~query.hidden[:, self.varying]
        if chances.shape[1] == 1 or self._in_order(shown, variable).all():
            return chances
        if kinds := kinds_of(self.flow, query):
            pool = pool_of(self.flow)
            states = drawn_once(
                self.flow, "states", lambda: variables.cells(pool[:, self.varying])[0]
            )
        for places in kinds:
            counts = states[matching(pool, query, places[0]), variable].bincount(
                minlength=chances.shape[1]
            )
            chances[places] = (counts + WORTH_IN_SAMPLES * chances[places]) / (
                counts.sum() + WORTH_IN_SAMPLES
            )
        return chances

    def log_prob(self, query: Query) -> tuple[Tensor, Tensor]:
        variables = self.codec.variables
        total = self.codec.of_constants(self.codec.cells.sort(query.rows))
        for variable, column in enumerate(self.varying):
            later = torch.arange(query.rows.shape[1], device=total.device) >= column
            before = query.hiding(later)
            for places in self._blocks(before, ~query.hidden[:, column], variable):
                part, at = query[places], slice(variable, variable + 1)
                states, _, numbers = (t[:, at] for t in variables.split(self._placed(part)))
                answer = self._answer(before[places], variable)
                chance = self._with_counts(answer.chances.double(), before[places], variable)
                chance = chance.gather(1, states)
                if variable in variables.numbered:
                    ordinary, counted = variables.kinds(states, at)
                    cell = variables.cell(states, numbers, at)
                    chance *= answer.numbers(states).probability(cell, counted).where(ordinary, 1)
                total[places] += chance[:, 0].log()
        return total, query.hidden.new_ones(len(query))
