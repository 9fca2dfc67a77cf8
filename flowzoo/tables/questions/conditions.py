"""Samples that have given values in any of their columns."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.errors import FlowzooError
from flowzoo.tables import frames
from flowzoo.tables.codecs.table import TableCodec
from flowzoo.tables.questions.asking import Asking, Reply
from flowzoo.tables.questions.naming import misspelt, refuse_unknown
from flowzoo.tables.rows import get_frame, with_absent


class Conditions(NamedTuple):
    """For each condition: the modelled columns' values, which have none, its context and row."""

    rows: Tensor
    hidden: Tensor
    context: Tensor | None
    numbers: Tensor

    def of(self, index: Tensor) -> "Conditions":
        context = None if self.context is None else self.context[index]
        return Conditions(self.rows[index], self.hidden[index], context, self.numbers[index])


def _table_of(given: Any, codec: TableCodec) -> pd.DataFrame:
    """Given rows of a joint model. Only those with all its columns need no names."""
    frame = get_frame(given.to_frame().T if isinstance(given, pd.Series) else given, DataSettings())
    names = [column.name for column in codec.columns]
    whole, absent = with_absent(frame, codec, None, names)
    whole = whole.iloc[:, frames.places_in(whole, names, "The given rows")].set_axis(names, axis=1)
    if hint := misspelt(absent, frame, codec):
        raise FlowzooError(f"The given rows have a column that the model lacks. {hint}")
    for column in (column for column in codec.columns if not column.pooled):
        frames.refuse_unknown_levels(column, whole[column.name])
    return whole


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
    elif not codec.context and given is not None:
        named, context = _table_of(given, codec), None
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
    context = None if context is None else context.expand(count, -1)
    return Conditions(rows, hidden, context, torch.arange(1, count + 1))


@torch.no_grad()
def sample_given(asking: Asking, given: Conditions, n: int, temperature: float) -> Reply[Tensor]:
    """(conditions, n, columns)."""
    flow = asking.flow
    if not hasattr(n, "__index__") or n < 0:
        raise FlowzooError(f"The number of samples must be a whole number from 0, not {n}.")
    context = None if given.context is None else given.context.to(flow.device)
    rows, hidden = given.rows.to(flow.device), given.hidden.to(flow.device)
    for fault in asking.faults(rows, context, hidden) if len(rows) > 1 or not hidden.all() else ():
        if fault.rows.any():
            row = f" for row {int(given.numbers[fault.rows.cpu()][0]):,}" if len(rows) > 1 else ""
            raise FlowzooError(f"Nothing can be sampled{row}, because {fault.reason}.")
    if hidden.all():
        size = (n, len(rows)) if context is None else n
        return Reply(flow.draw(size, context, temperature).transpose(0, 1).cpu(), [])
    if temperature != 1:
        raise FlowzooError("A temperature works only without values for modelled columns.")
    for fault in asking.broken_rules(rows, context, hidden):
        if fault.rows.any():
            raise FlowzooError(f"No training row has these values together: {fault.reason}.")
    if not n:
        return Reply(given.rows[:, None][:, :0], [])
    values, remarks = asking.completed(rows, context, hidden, hidden & False, n)
    return Reply(values.cpu(), remarks)
