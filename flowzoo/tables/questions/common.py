"""Answers from those of the model's own samples that have the row's few known values.

They are exactly the joint model's. Where little is known, other ways are at their weakest.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.questions.engine import CELLS_AT_ONCE, Engine, Particles, blocks
from flowzoo.tables.questions.query import Query
from flowzoo.tables.questions.seeding import drawn_once
from flowzoo.tables.states import ORDINARY

POOLED, FEWEST_MATCHES, MOST_KNOWN = 1 << 14, 300, 3
FEWEST_TRIED, MOST_MATCHES = 256, 4096


def pool_of(flow: Flow) -> Tensor:
    return drawn_once(flow, "pool", lambda: flow.draw(POOLED, None).double())


def kinds_of(flow: Flow, query: Query) -> list[Tensor]:
    """The rows that know a few levels or shared values and no more, in groups of equal ones."""
    shared = codec_of(flow).forms.states(query.rows) != ORDINARY
    few = ((~query.hidden).sum(1) <= MOST_KNOWN) & (query.hidden.sum(1) > 1)
    (places,) = ((shared | query.hidden).all(1) & few & (query.context is None)).nonzero(
        as_tuple=True
    )
    if not len(places):
        return []
    keys = torch.cat([query.rows.nan_to_num(math.inf), query.hidden, query.needed], 1)[places]
    _, kinds, counts = keys.unique(dim=0, return_inverse=True, return_counts=True)
    return list(places[kinds.argsort(stable=True)].split(counts.tolist()))


def matching(samples: Tensor, query: Query, place: Tensor) -> Tensor:
    """Which samples could be the query's row at that place."""
    known = ~query.hidden[place]
    same = samples[:, known].nan_to_num(math.inf) == query.rows[place, known].nan_to_num(math.inf)
    return same.all(1) & ~samples[:, query.needed[place]].isnan().any(1)


class Common(Engine):
    def takes(self, query: Query) -> Tensor:
        """The rows that enough samples match."""
        common = query.hidden.new_zeros(len(query))
        kinds = kinds_of(self.flow, query)
        pool = pool_of(self.flow) if kinds else query.rows
        for places in kinds:
            common[places] = matching(pool, query, places[0]).sum() >= FEWEST_MATCHES
        return common

    def particles(self, query: Query, effective: int) -> Iterator[Particles]:
        pool = pool_of(self.flow)
        for kind in kinds_of(self.flow, query):
            found = pool[matching(pool, query, kind[0])][:MOST_MATCHES]
            for places in blocks(kind, CELLS_AT_ONCE // found.numel()):
                values = found.expand(len(places), -1, -1)
                yield Particles(places, values, values.new_ones(values.shape[:2]), places >= 0)

    def draws(self, query: Query, count: int) -> tuple[Tensor, Tensor]:
        """Each kind of row gets samples of its own. What an earlier kind left would be biased."""
        values, pool = query.rows[:, None].repeat(1, count, 1), pool_of(self.flow)
        for places in kinds_of(self.flow, query):
            share = float(matching(pool, query, places[0]).double().mean())
            parts, lacking = [], count * len(places)
            while lacking:
                size = min(max(FEWEST_TRIED, math.ceil(lacking / share)), POOLED)
                samples = self.flow.draw(size, None).double()
                parts.append(samples[matching(samples, query, places[0])][:lacking])
                lacking -= len(parts[-1])
            values[places] = torch.cat(parts).view(len(places), count, -1)
        return values, query.hidden.new_ones(len(query))
