"""Samples that have given values in any of their columns."""

import math
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Fault
from flowzoo.flow.flow import Flow
from flowzoo.tables import frames
from flowzoo.tables.codecs.table import TableCodec, codec_of
from flowzoo.tables.questions.asking import Asking, Reply
from flowzoo.tables.questions.naming import refuse_unknown
from flowzoo.tables.states import ORDINARY

TRIED_AT_ONCE, LEAST_SHARE = 4096, 0.02
BEYOND = "a given value lies beyond those that training saw, so the samples are a guess"


class Conditions(NamedTuple):
    """For each condition: the values of modelled columns, which have none, and the context."""

    rows: Tensor
    hidden: Tensor
    context: Tensor | None

    def of(self, index: Tensor) -> "Conditions":
        context = None if self.context is None else self.context[index]
        return Conditions(self.rows[index], self.hidden[index], context)


def conditions_of(given: Any, codec: TableCodec) -> Conditions:
    """A mapping may name any columns, and None in it asks for an empty cell.

    Of a table, a conditional model reads its given columns alone. A joint one reads all that it
    knows, where an empty cell is left to be drawn.
    """
    named, context, typed = None, given, isinstance(given, Mapping)
    if typed:
        refuse_unknown(given, codec)
        named = frames.of_mapping(given)
        is_given = frames.matcher([column.name for column in codec.given])
        context = {k: v for k, v in given.items() if frames.match_column(is_given, k) is not None}
        context = context or None
    elif not codec.context and isinstance(given, pd.DataFrame | pd.Series):
        named, context = given.to_frame().T if isinstance(given, pd.Series) else given, None
    if codec.given and context is None:
        example = " ".join(f"--given {shlex.quote(column.name)}=VALUE" for column in codec.given)
        raise FlowzooError(f"This model is conditional, and needs its given columns: {example}.")
    context = codec.context_coder.check(context)
    context = None if context is None else context.reshape(-1, codec.context)
    count = len(named) if named is not None else 1 if context is None else len(context)
    rows = torch.full((count, len(codec.columns)), torch.nan, dtype=torch.float64)
    hidden = torch.ones_like(rows, dtype=torch.bool)
    if named is not None:
        places = frames.matcher(frames.names_of(named))
        for i, column in enumerate(codec.columns):
            if (place := frames.match_column(places, column.name)) is not None:
                rows[:, i] = torch.tensor(frames.column_values(named.iloc[:, place], column))
                hidden[:, i] = False if typed else rows[:, i].isnan()
        if not typed and all(frames.match_column(places, c.name) is None for c in codec.columns):
            frames.places_in(named.iloc[:, :0], [codec.columns[0].name], "The given rows")
    return Conditions(rows, hidden, None if context is None else context.expand(count, -1))


def sample_given(asking: Asking, given: Conditions, n: int, temperature: float) -> Reply[Tensor]:
    """(conditions, n, columns)."""
    flow, codec = asking.flow, asking.codec
    if given.hidden.all():
        context = given.context
        size = (n, len(given.rows)) if context is None else n
        return Reply(flow.draw(size, context, temperature).transpose(0, 1).cpu(), [])
    if temperature != 1:
        raise FlowzooError("A temperature works only without values for modelled columns.")
    flow.draw((0, n), None if given.context is None else given.context[:1])  # refuses a wrong n
    if given.context is not None:
        codec.context_coder.require_known(given.context.to(flow.device))
    rows, hidden = given.rows.to(flow.device), given.hidden.to(flow.device)
    for fault in codec.faults(rows, None, hidden):
        raise FlowzooError(f"Nothing can be sampled there: {fault.reason}.")
    for fault, where in zip(
        codec.broken_rules(rows, given.context), codec.rules.places, strict=True
    ):
        if (fault.rows & ~hidden[:, [i for i in where if i < rows.shape[1]]].any(1)).any():
            raise FlowzooError(f"No training row has these values together: {fault.reason}.")
    if not n:
        return Reply(given.rows[:, None][:, :0], [])
    values, common = _by_rejection(flow, given, n)
    found, remarks = asking.completed(
        rows, given.context, hidden & ~common[:, None].to(hidden), hidden & False, n
    )
    values[~common] = found.cpu()[~common]
    return Reply(values, [*remarks, Fault(BEYOND, codec.forms.wild(rows).any(1))])


def _by_rejection(flow: Flow, given: Conditions, n: int) -> tuple[Tensor, Tensor]:
    """Samples for the conditions that many of the model's own samples meet, and which those are.

    They are exactly the joint model's, which no other way of drawing can better.
    """
    values = given.rows[:, None].repeat(1, n, 1)
    shared = codec_of(flow).forms.states(given.rows.to(flow.device)).cpu() != ORDINARY
    common = (shared | given.hidden).all(1) & (given.context is None)
    if not common.any():
        return values, common
    keys = torch.cat([given.rows.nan_to_num(math.inf), given.hidden], 1)
    kinds = keys.unique(dim=0, return_inverse=True)[1]
    wanted = {kind: (kinds == kind).nonzero()[:, 0] for kind in kinds[common].unique().tolist()}
    found: dict[int, list[Tensor]] = {kind: [] for kind in wanted}
    drawn = 0
    while wanted:
        samples, drawn = flow.draw(TRIED_AT_ONCE, None).cpu().double(), drawn + TRIED_AT_ONCE
        cells = samples.nan_to_num(math.inf)
        for kind, places in list(wanted.items()):
            known, hidden = keys[places[0], : cells.shape[1]], given.hidden[places[0]]
            found[kind].append(samples[((cells == known) | hidden).all(1)])
            count = sum(map(len, found[kind]))
            if count >= n * len(places):
                values[places] = torch.cat(found[kind])[: n * len(places)].view(len(places), n, -1)
                del wanted[kind]
            elif count < LEAST_SHARE * drawn:
                common[wanted.pop(kind)] = False
    return values, common
