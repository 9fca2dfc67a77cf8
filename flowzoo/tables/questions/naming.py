"""Which columns a question is about, and which of them its data have."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import pandas as pd

from flowzoo.errors import FlowzooError
from flowzoo.tables import frames
from flowzoo.tables.codecs.table import TableCodec


def modelled_place(name: object, codec: TableCodec) -> int:
    column = codec.table[frames.column_named(name, codec.table)]
    if column.given:
        raise FlowzooError(
            f"The model is given '{column.name}', and has no distribution for it. "
            "A fit without --given and --target answers for every column."
        )
    return codec.columns.index(column)


def target_place(name: object, codec: TableCodec) -> int:
    """Of the column to predict. A model of one column needs no name."""
    if name is None and len(codec.columns) > 1:
        names = frames.listed([column.name for column in codec.columns])
        raise FlowzooError(f"Name the column to predict, as with --target: {names}.")
    return 0 if name is None else modelled_place(name, codec)


def chosen_places(names: Any, codec: TableCodec) -> list[int]:
    names = [names] if isinstance(names, str | int) else list(names)
    if not names:
        raise FlowzooError("A marginal needs at least one column.")
    return sorted({modelled_place(name, codec) for name in names})


def refuse_unknown(values: Any, codec: TableCodec) -> None:
    """A misspelt key of a mapping would otherwise count as a value that is not known."""
    identifiers = {identifier.name for identifier in codec.layout.identifiers} | {codec.weight}
    for name in (name for name in values if name not in identifiers):
        column = codec.table[frames.column_named(name, codec.table)]
        frames.refuse_unknown_levels(column, values[name])


def on_absent(absent: Sequence[str], frame: pd.DataFrame) -> list[str]:
    """A remark on the columns that a prediction had to do without."""
    if not absent:
        return []
    labels = frames.names_of(frame)
    near = [
        (name, close[0]) for name in absent if (close := get_close_matches(name, labels, 1, 0.8))
    ]
    hint = "".join(f" Is '{label}' meant as '{name}'?" for name, label in near[:1])
    return [f"The data have no {frames.listed(list(absent))}, which count as unknown.{hint}"]
