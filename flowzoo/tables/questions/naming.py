"""Which columns a question is about, and which of them its data have."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import pandas as pd

from flowzoo.errors import FlowzooError
from flowzoo.tables import frames
from flowzoo.tables.codecs.table import TableCodec

LIKENESS = 0.8


def modelled_place(name: object, codec: TableCodec) -> int:
    column = codec.table[frames.column_named(name, codec.table)]
    if column.given:
        raise FlowzooError(
            f"The model is given '{column.name}', and has no distribution for it. "
            "A fit without --given and --target answers for every column."
        )
    return codec.columns.index(column)


def refuse_unknown(values: Any, codec: TableCodec) -> None:
    """A misspelt key of a mapping would otherwise count as a value that is not known."""
    identifiers = {identifier.name for identifier in codec.layout.identifiers} | {codec.weight}
    for name in (name for name in values if name not in identifiers):
        column = codec.table[frames.column_named(name, codec.table)]
        frames.refuse_unknown_levels(column, values[name])


def misspelt(absent: Sequence[str], frame: pd.DataFrame, codec: TableCodec) -> str:
    """A question about a column that the model does not know, if it is much like an absent one."""
    known = frames.matcher([line[0] for line in codec.summary()])
    labels = [name for name in frames.names_of(frame) if frames.match_column(known, name) is None]
    for name in absent:
        for label in get_close_matches(name, labels, 1, LIKENESS):
            return f"Is '{label}' meant as '{name}'?"
    return ""


class Target(NamedTuple):
    """The column to predict, and what its data may look like.

    Attributes:
        unnamed: the columns of data that have no names and lack the target.
    """

    place: int
    unnamed: list[str]

    @classmethod
    def of(cls, name: object, codec: TableCodec) -> "Target":
        """A model of one column needs no name."""
        if name is None and len(codec.columns) > 1:
            names = frames.listed([column.name for column in codec.columns])
            raise FlowzooError(f"Name the column to predict, as with --target: {names}.")
        place = 0 if name is None else modelled_place(name, codec)
        others = codec.given or [c for c in codec.columns if c is not codec.columns[place]]
        return cls(place, [column.name for column in others])

    def on_absent(self, absent: list[str], frame: pd.DataFrame, codec: TableCodec) -> list[str]:
        """A remark on the columns that the prediction had to do without."""
        if not (absent := [name for name in absent if name in self.unnamed]):
            return []
        remark = f"The data have no {frames.listed(absent)}, which count as unknown."
        return [f"{remark} {misspelt(absent, frame, codec)}".strip()]


class Chosen(NamedTuple):
    """The columns of a marginal. `unnamed` is as in `Target`, and the `others` may be absent."""

    places: list[int]
    unnamed: list[str]
    others: list[str]

    @classmethod
    def of(cls, names: Any, codec: TableCodec) -> "Chosen":
        names = [names] if isinstance(names, str | int) else list(names)
        if not names:
            raise FlowzooError("A marginal needs at least one column.")
        places = list(dict.fromkeys(modelled_place(name, codec) for name in names))
        unnamed = [column.name for column in (*codec.given, *(codec.columns[i] for i in places))]
        return cls(places, unnamed, [c.name for c in codec.columns if c.name not in unnamed])
