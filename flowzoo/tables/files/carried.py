"""Cells on their way from a reader to a writer.

pandas has no exact type for a decimal, a date or a list. Such a column travels as strings, JSON if
it is nested, and `frame.attrs[TYPES]` maps its name to DuckDB's name for its type.
"""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

TYPES, JSON = "types", "JSON"
# The types that can hold any sample of a column that had them.
KEPT_BY_SAMPLES = {
    "BOOLEAN",
    "FLOAT",
    "DATE",
    "TIME",
    "TIMESTAMP",
    "TIMESTAMP WITH TIME ZONE",
    "TIMESTAMP_NS",
    "TIMESTAMP_MS",
    "TIMESTAMP_S",
}

_NOT_FINITE = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def is_json(kind: str) -> bool:
    """Whether cells of this type travel as JSON."""
    return kind.startswith((JSON, "STRUCT", "MAP", "UNION", "VARIANT")) or kind.endswith("]")


def plain(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with strings for names, and `plain_column` for columns."""
    import pandas as pd

    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    for place, kind in enumerate(frame.dtypes):
        if not isinstance(kind, np.dtype | pd.StringDtype):
            frame.isetitem(place, plain_column(frame.iloc[:, place]).array)
    return frame


def plain_column(column: pd.Series) -> pd.Series:
    """Categories as their values, and nullable floats as NumPy's."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = pd.Series(column.cat.categories)
        levels = levels.convert_dtypes() if levels.dtype.kind in "biu" else levels
        column = pd.Series(
            levels.array.take(column.cat.codes.to_numpy(), allow_fill=True), column.index
        )
    return (
        column.astype(np.dtype(str(column.dtype).lower())) if column.dtype.kind == "f" else column
    )


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame for a text file: times spelt out, and JSON's strings without their quotes."""
    types = frame.attrs.pop(TYPES, {})
    for place, (name, kind) in enumerate(frame.dtypes.items()):
        if kind.kind in "mM":
            frame.isetitem(place, frame.iloc[:, place].astype("str").array)
        elif is_json(types.get(name, "")):
            frame.isetitem(place, frame.iloc[:, place].map(_unquoted, na_action="ignore").array)
    return frame


def _unquoted(cell: str) -> str:
    return json.loads(cell) if cell.startswith('"') else cell


def json_cells(column: pd.Series, kind: str | None) -> list[str]:
    """Each cell as JSON. `kind` is the column's type, if it travels as strings."""
    if kind and is_json(kind):
        return column.fillna("null").tolist()
    if kind and kind.startswith(("DECIMAL", "FLOAT", "DOUBLE")):
        spelt = (re.sub(r"^(-?)\.", r"\g<1>0.", cell) for cell in column.fillna("null").tolist())
        return [_NOT_FINITE.get(cell, cell) for cell in spelt]
    if column.dtype.kind == "f":
        floats = column.to_numpy() if column.dtype == np.float32 else column.tolist()
        cells = [_NOT_FINITE.get(cell, cell) for cell in map(str, floats)]
    elif column.dtype.kind in "iu":
        cells = list(map(str, column.tolist()))
    else:
        encode = json.JSONEncoder(ensure_ascii=False, default=_json_value).encode
        cells = list(
            map(encode, (column.astype("str") if column.dtype.kind in "mM" else column).tolist())
        )
    for row in np.flatnonzero(column.isna()):
        cells[row] = "null"
    return cells


def _json_value(cell: object) -> object:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def restored(place: int, name: str, kind: str | None) -> str:
    """SQL that gives a column its type again."""
    casts = "" if kind is None else f"::JSON::{kind}" if is_json(kind) else f"::{kind}"
    identifier = name.replace('"', '""')
    return f'#{place + 1}{casts} AS "{identifier}"'
