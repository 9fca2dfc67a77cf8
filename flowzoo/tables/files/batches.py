"""A table's file as batches of rows, whatever its format, and their gathering into one frame."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Strings = Mapping[int, Collection[str]]  # columns, each with its labels if they are known


class Batch(NamedTuple):
    """The same rows twice. Columns are known by position, and a part not asked for has none."""

    values: pd.DataFrame
    text: pd.DataFrame


class Request(NamedTuple):
    rows: int  # in each batch but the last
    strings: Strings  # the columns whose values are strings even if they look like numbers
    values: bool
    text: bool


class Reader(Protocol):
    names: list[str] | None
    width: int
    length: int
    decimal: str | None
    carried: dict[int, str]  # the types of the columns whose `text` spells them as strings

    def batches(self, request: Request) -> Iterator[Batch]:
        """Every row in order, or one empty batch."""


class LateWords(Exception):
    """Columns that began with numbers hold words, and must be asked for again as strings."""

    def __init__(self, columns: Set[int]) -> None:
        self.columns = columns


def gather(frames: Iterable[pd.DataFrame], length: int) -> pd.DataFrame:
    """Join frames of floats and strings into one whose columns can be freed one by one."""
    import pandas as pd

    columns: list[np.ndarray] = []
    start = 0
    for frame in frames:
        columns = columns or [
            np.empty(length, dtype=kind if kind.kind == "f" else object) for kind in frame.dtypes
        ]
        for column, (_, piece) in zip(columns, frame.items(), strict=True):
            column[start : start + len(frame)] = (
                _shared(piece.tolist()) if column.dtype == object else piece.to_numpy()
            )
        start += len(frame)
    series = (pd.Series(c, dtype="str" if c.dtype == object else None, copy=False) for c in columns)
    return pd.DataFrame(dict(enumerate(series)), copy=False)


def _shared(cells: list[object]) -> np.ndarray:
    """The cells, with equal strings as one object."""
    first: dict[object, object] = {}
    return np.fromiter(map(first.setdefault, cells, cells), dtype=object, count=len(cells))
