"""Answers by sampling, for a model that gives only its joint density."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.tables.questions import annealing
from flowzoo.tables.questions.annealing import (
    MOST_DRAWS,
    Found,
    Walkers,
    explore,
)
from flowzoo.tables.questions.boxes import Boxes, tamed
from flowzoo.tables.questions.engine import (
    CELLS_AT_ONCE,
    FOR_A_CENTRE,
    FOR_A_LAW,
    Engine,
    Particles,
    blocks,
)
from flowzoo.tables.questions.mixtures import Joint, Mixture, components_for
from flowzoo.tables.questions.query import Query
from flowzoo.tables.questions.seeding import drawn_once

# How many of the model's samples the proposal is fitted to. Several contexts share them.
FEWEST_FITTED, FITTED_FOR_A_COLUMN, MOST_FITTED_CELLS = 8192, 300, 1 << 24
FEWEST_FOR_A_CONTEXT, FOR_A_CONTEXT_AND_COLUMN = 512, 20
DRAWS_FROM_ONE_RUN, PARTING_MOVES = 250, 12
UNFIT_WEIGHT = 1e-6


class Sampler(Engine):
    """Proposals come from a mixture of Gaussians that is fitted to the model's own samples."""

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        fitted = min(FITTED_FOR_A_COLUMN * flow.features, MOST_FITTED_CELLS // flow.features)
        self.fitted = max(FEWEST_FITTED, fitted)

    def _samples(self, context: Tensor | None, count: int) -> Tensor:
        """x from the model, (contexts, count, features)."""
        flow, parts = self.flow, []
        for rows in torch.arange(count * (1 if context is None else len(context))).split(
            flow.chunk_rows
        ):
            given = None if context is None else context[rows // count]
            parts.append(flow.untransform(flow.prior.tempered(len(rows), given, 1), given))
        return torch.cat(parts).double().view(-1, count, flow.features)

    def _joint(self) -> Joint:
        """Of a model without a context."""
        return Joint(tamed(self._samples(None, self.fitted).nan_to_num()))

    def _proposal(self, boxes: Boxes) -> Mixture:
        places = boxes.places
        if boxes.context is None:
            joint, which = drawn_once(self.flow, "joint", self._joint), places.new_zeros(len(boxes))
        else:
            contexts, which = boxes.context.unique(dim=0, return_inverse=True)
            least = max(FEWEST_FOR_A_CONTEXT, FOR_A_CONTEXT_AND_COLUMN * self.flow.features)
            count = min(max(self.fitted // len(contexts), least), self.fitted)
            joint = Joint(tamed(self._samples(contexts, count).nan_to_num()))
        return joint.given(which, tamed(boxes.middle), places, boxes.open.gather(1, places))

    def _explored(self, boxes: Boxes, rows: Tensor, wanted: int) -> Iterator[tuple[Boxes, Found]]:
        """Those `rows` of the boxes, in groups that have equally many free coordinates."""
        counts, width = boxes.free.sum(1), self.flow.features
        components = components_for(self.fitted, width) + 1
        for count in counts[rows].unique().tolist():
            cells = MOST_DRAWS * max(components * count, width)
            for block in blocks(rows[counts[rows] == count], CELLS_AT_ONCE // cells):
                some = boxes[block]
                for found in explore(some, self._proposal(some), wanted):
                    yield some[found.rows], found._replace(rows=block[found.rows])

    def _rows(self, query: Query, x: Tensor) -> Tensor:
        return self.completed(query, self.table.decode(x.flatten(0, 1)).view(*x.shape[:2], -1))

    def _at_once(self, query: Query, boxes: Boxes, count: int) -> Iterator[Particles]:
        """The rows that need no proposal: those with nothing left to draw, or nothing known."""
        certain, everywhere = query.hidden.new_ones(len(query)), self.everywhere(query)
        for places in blocks(everywhere[~boxes.free.any(1)], CELLS_AT_ONCE // self.flow.features):
            values = self._rows(query[places], boxes.middle[places, None].expand(-1, 2, -1))
            yield Particles(places, values, values.new_ones(values.shape[:2]), certain[places])
        size = CELLS_AT_ONCE // (count * self.flow.features)
        for places in blocks(everywhere[self._unknown(boxes)], size):
            some = boxes[places]
            x = self._samples(some.context, count * (len(places) if some.context is None else 1))
            x = x.view(len(places), count, -1)
            weights = x.new_ones(x.shape[:2])
            yield Particles(places, self._rows(query[places], x), weights, certain[places])

    def _unknown(self, boxes: Boxes) -> Tensor:
        """The rows for which the model's own samples are the best answer."""
        return boxes.open.all(1) & (self.flow.features > 1)

    def _partly_known(self, boxes: Boxes) -> Tensor:
        return (boxes.free.any(1) & ~self._unknown(boxes)).nonzero()[:, 0]

    def particles(self, query: Query, effective: int) -> Iterator[Particles]:
        for places, values, weights, sure in self._particles(query, effective):
            fit = self._fit(query[places], values, weights)
            fit = fit / fit.sum(1, keepdim=True)
            before = weights.square().sum(1) / weights.sum(1)
            size = (before * annealing.effective(fit)).minimum(weights.sum(1))
            yield Particles(places, values, fit * size[:, None], sure)

    def _particles(self, query: Query, effective: int) -> Iterator[Particles]:
        boxes = Boxes(self.flow, query)
        yield from self._at_once(query, boxes, effective)
        for some, found in self._explored(boxes, self._partly_known(boxes), effective):
            values = self._rows(query[found.rows], some.x(found.points)[0])
            yield Particles(found.rows, values, found.weights, found.sure)

    def draws(self, query: Query, count: int) -> tuple[Tensor, Tensor]:
        runs = math.ceil(count / DRAWS_FROM_ONE_RUN)
        each, query = math.ceil(count / runs), query[self.everywhere(query).repeat_interleave(runs)]
        values, sure = query.rows[:, None].repeat(1, each, 1), query.hidden.new_ones(len(query))
        boxes, wanted = Boxes(self.flow, query), max(FOR_A_CENTRE, 2 * each)
        for places, drawn, weights, _ in self._at_once(query, boxes, wanted):
            chosen = _resampled(self._fit(query[places], drawn, weights), each)
            values[places] = drawn.take_along_dim(chosen[..., None], 1)
        for some, found in self._explored(boxes, self._partly_known(boxes), wanted):
            values[found.rows] = self._parted(query[found.rows], some, found, each)
            sure[found.rows] = found.sure
        values = values.unflatten(0, (-1, runs)).flatten(1, 2)[:, :count]
        return values, sure.view(-1, runs).all(1)

    def _fit(self, query: Query, values: Tensor, weights: Any) -> Tensor:
        """The weights, with hardly any left on a draw that is wild or breaks a rule."""
        polished = self.table.polished(values.flatten(0, 1)).view_as(values)
        return weights * torch.where(self.unfit(query, polished), UNFIT_WEIGHT, 1.0)

    def _parted(self, query: Query, boxes: Boxes, found: Found, count: int) -> Tensor:
        """Draws of equal weight. A few moves part those that were chosen twice."""
        values = self._rows(query, boxes.x(found.points)[0])
        chosen = _resampled(self._fit(query, values, found.weights), count)[..., None]
        walkers = Walkers(boxes, found.proposal, found.points.take_along_dim(chosen, 1))
        for _ in range(PARTING_MOVES):
            walkers.move(1)
        moved = self._rows(query, boxes.x(walkers.points)[0])
        return moved.where(
            self._fit(query, moved, 1)[..., None] == 1, values.take_along_dim(chosen, 1)
        )

    def log_prob(self, query: Query) -> tuple[Tensor, Tensor]:
        boxes = Boxes(self.flow, query)
        log_prob, sure = boxes.log_slope.clone(), query.hidden.new_ones(len(query))
        fixed = self.everywhere(query)[~boxes.free.any(1)]
        if len(fixed):
            log_prob[fixed] = boxes[fixed].log_prob(log_prob.new_empty(len(fixed), 1, 0))[:, 0]
        for _, found in self._explored(boxes, self._partly_known(boxes), FOR_A_LAW):
            log_prob[found.rows], sure[found.rows] = found.log_prob, found.sure
        return log_prob, sure


def _resampled(weights: Tensor, count: int) -> Tensor:
    """The places of `count` draws by weight, in random order and with as few repeats as can be."""
    totals = weights.cumsum(1)
    order = torch.rand(len(weights), count, device=weights.device).argsort(1)
    shares = (order + torch.rand_like(totals[:, :1])) / count
    return torch.searchsorted(totals, shares * totals[:, -1:]).clamp(max=weights.shape[1] - 1)
