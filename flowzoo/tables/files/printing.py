"""Spelling a table as CSV or TSV."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING, TextIO

import numpy as np

from flowzoo.tables.files.carried import as_text, plain
from flowzoo.tables.files.cells import FORMULA, is_number
from flowzoo.tables.files.database import database

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

_FORMULA = re.compile(FORMULA)
# The start of a line with padding, or with a sign that is not plainly a number's.
_SUSPECT = re.compile(r"\n(?:[^\S\n]|[=@]|[-+](?![0-9]++\.?[0-9]*+(?:[eE][-+]?[0-9]+)?\n))")


def print_delimited(chunks: Iterable[pd.DataFrame], file: TextIO, separator: str) -> None:
    """Write the names, then each chunk as soon as it comes."""
    with database() as (connection, _):
        for index, chunk in enumerate(chunks):
            if index == 0:
                file.write(separator.join(_guarded(list(map(str, chunk)), separator)) + "\n")
            file.write(_lines(as_text(plain(chunk)), separator, connection) if len(chunk) else "")
            file.flush()


def _lines(chunk: pd.DataFrame, separator: str, connection: duckdb.DuckDBPyConnection) -> str:
    parts = []
    columns = (column for _, column in chunk.items())
    for floats, run in groupby(columns, lambda column: column.dtype.kind == "f"):
        if floats:
            parts.append(_joined_floats(run, separator, connection))
        else:
            parts.extend(_cells(column, separator) for column in run)
    # Readers pass over a row of separators alone, so its floats say that they are missing.
    empty = separator * (chunk.shape[1] - 1)
    blank = separator.join("NaN" if kind.kind == "f" else "" for kind in chunk.dtypes) or '""'
    lines = map(separator.join, zip(*parts, strict=True))
    return "".join([(blank if line == empty else line) + "\n" for line in lines])


def _cells(column: pd.Series, separator: str) -> list[str]:
    cells = list(map(str, column.tolist()))
    for row in np.flatnonzero(column.isna()):
        cells[row] = ""
    return cells if column.dtype.kind in "iu" else _guarded(cells, separator)


def _guarded(cells: list[str], separator: str) -> list[str]:
    """The cells, quoted where they must be, with an apostrophe before each formula."""
    # Most columns need neither, which one look at all their text shows.
    text = "\n".join(["", *cells, ""])
    bare = text.count("\n") == len(cells) + 1 and not any(c in text for c in separator + '"\r')
    if bare and not _SUSPECT.search(text):
        return cells
    special = re.compile(f'[{separator}"\r\n]|^ ')

    def spelt(cell: str) -> str:
        if _FORMULA.match(cell) and not is_number(cell.strip()):
            cell = "'" + cell
        return '"' + cell.replace('"', '""') + '"' if special.search(cell) else cell

    return list(map(spelt, cells))


def _joined_floats(
    columns: Iterable[pd.Series], separator: str, connection: duckdb.DuckDBPyConnection
) -> list[str]:
    """Neighbouring columns of floats as one string a row, which reads back exactly."""
    import pandas as pd

    arrays = {f"c{index}": column.to_numpy() for index, column in enumerate(columns)}
    cells = ", ".join(f"coalesce({name}::VARCHAR, '')" for name in arrays)  # NaN arrives as NULL
    table = connection.from_df(pd.DataFrame(arrays, copy=False))
    joined = table.project(f"concat_ws(chr({ord(separator)}), {cells}) AS line")
    return joined.fetchnumpy()["line"].tolist()
