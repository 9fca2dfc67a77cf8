"""Reading CSV and its dialects.

DuckDB parses a clean file where it lies. A file that it rejects is first copied row by row
without its titles, blank lines and padding, which also finds the line of a real fault.
"""

from __future__ import annotations

import csv
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flowzoo.data.cells import BLANKS, FORMULA, GROUPED, MISSING
from flowzoo.data.database import database, is_gzip, literal, open_text, reason, utf8_copy
from flowzoo.data.layout import Layout, find_layout
from flowzoo.data.rows import fits, ragged, split
from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

HEAD_LINES = 1000
HEAD_CHARACTERS = 500_000
MAX_LINE = 2_000_000

# SQL is made of this module's constants and the placeholders c0, c1, ... alone.
_SOURCE = """read_csv($path, delim = $separator, header = $header, columns = $columns,
    auto_detect = false, quote = '"', escape = '"', allow_quoted_nulls = false, strict_mode = true,
    compression = 'none', hive_partitioning = false, buffer_size = 8388608)"""


def read_delimited(
    path: Path,
    encoding: str,
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    skip: int | None,
    text: bool,
) -> tuple[pd.DataFrame, list[str] | None]:
    """The table, and the names in its header if it has one."""
    import duckdb

    lines = _head(path, encoding, skip or 0)
    layout = find_layout(lines, separator, decimal, header, skip)
    padded = layout.separator + " " in lines[min(1, len(lines) - 1)]
    titled = layout.skip > (layout.names is not None)
    with database() as (connection, scratch):
        if not titled and not (padded and text):
            plain = encoding == "utf-8" and not is_gzip(path)
            source = path if plain else utf8_copy(path, encoding, scratch)
            try:
                return _parse(connection, source, layout, text, tidy=False), layout.names
            except duckdb.Error:
                pass
        source = _tidy_copy(path, encoding, layout, scratch)
        try:
            return _parse(connection, source, layout, text, tidy=True), layout.names
        except duckdb.Error as error:
            raise FlowzooError(f"it cannot be read as a table: {reason(error)}.") from error


def _head(path: Path, encoding: str, skip: int) -> list[str]:
    lines: list[str] = []
    size = 0
    with open_text(path, encoding) as file:
        for line in islice(iter(lambda: file.readline(MAX_LINE), ""), skip, None):
            if "\0" in line and not lines:
                raise UnicodeError
            if len(line) == MAX_LINE:
                raise FlowzooError(
                    f"line {skip + len(lines) + 1} is past the limit of {MAX_LINE:,} characters."
                )
            lines.append(line)
            size += len(line)
            if len(lines) >= HEAD_LINES or (size > HEAD_CHARACTERS and len(lines) >= 20):
                break
    return lines


def _tidy_copy(path: Path, encoding: str, layout: Layout, scratch: Path) -> Path:
    copy = scratch / "tidy"
    with open_text(path, encoding) as file, copy.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
        lines = islice(file, layout.skip, None)
        for row in split(lines, layout.separator, layout.skip, strict=True):
            if not fits(row.cells, layout.width):
                raise ragged(row, layout.width)
            writer.writerow(row.cells[: layout.width])
    return copy


def _parse(
    connection: duckdb.DuckDBPyConnection, path: Path, layout: Layout, text: bool, tidy: bool
) -> pd.DataFrame:
    import duckdb

    cells = [f"c{index}" for index in range(layout.width)]
    parameters = {
        "path": literal(path),
        "separator": "," if tidy else layout.separator,
        "header": not tidy and layout.skip == 1,
        "columns": dict.fromkeys(cells, "VARCHAR"),
    }
    rows = _SOURCE if tidy else f"{_SOURCE} WHERE {_is_row(cells, layout)}"
    numeric = set() if text else {c for c, yes in zip(cells, layout.numeric, strict=True) if yes}

    def select() -> pd.DataFrame:
        terms = [
            f"coalesce({_number(c, layout)}, error('a word'))" if c in numeric else _text(c, text)
            for c in cells
        ]
        connection.execute(f"SELECT {', '.join(terms)} FROM {rows}", parameters)
        return _fetch(connection, [cell in numeric for cell in cells])

    try:
        return select()
    except duckdb.Error:
        if not numeric:
            raise
    # Perhaps a column that began with numbers has a word further down.
    candidates = sorted(numeric)
    checks = ", ".join(f"bool_and({_number(cell, layout)} IS NOT NULL)" for cell in candidates)
    (clean,) = connection.execute(f"SELECT {checks} FROM {rows}", parameters).fetchall()
    numeric = {cell for cell, yes in zip(candidates, clean, strict=True) if yes}
    return select()


def _is_row(cells: list[str], layout: Layout) -> str:
    """SQL that passes over blank rows, and fails on padding that DuckDB would take for content."""
    filled = ", ".join(f"nullif(trim({cell}, '{BLANKS}'), '')" for cell in cells)
    test = f"coalesce({filled}) IS NOT NULL" + (" OR c0 = ''" if len(cells) == 1 else "")
    if layout.separator == " ":
        faults = [f"coalesce(contains({cell}, chr(9)), true)" for cell in cells]
    else:
        words = [cell for cell, yes in zip(cells, layout.numeric, strict=True) if not yes]
        faults = [f"regexp_matches({cell}, '^ +\"')" for cell in words]
    failing = "".join(f"WHEN {fault} THEN error('padding') " for fault in faults)
    return f"CASE {failing} ELSE {test} END" if faults else test


def _number(cell: str, layout: Layout) -> str:
    """SQL for a cell's value: NaN if it is missing, and NULL if it is a word."""
    trimmed = f"replace(trim({cell}, '{BLANKS}'), '−', '-')"
    if layout.thousands or layout.decimal == ",":
        other = "." if layout.decimal == "," else ","
        # 1.234 beside decimal commas is a number only if the mark is certain, and 2.5 only if not.
        grouped = f"replace({trimmed}, '{other}', '')" if layout.thousands else "NULL"
        ungrouped = "NULL" if layout.thousands else trimmed
        spellings = [
            f"""replace(CASE WHEN NOT contains({cell}, '{other}') THEN {trimmed}
            WHEN regexp_full_match({trimmed}, '{GROUPED[layout.decimal]}') THEN {grouped}
            ELSE {ungrouped} END, ',', '.')"""
        ]
    else:
        spellings = [cell, trimmed]  # the second is worked out only where the first fails
    casts = ", ".join(f"try_cast({spelling} AS DOUBLE)" for spelling in spellings)
    missing = f"CASE WHEN coalesce({trimmed}, '') IN {MISSING} THEN 'nan'::DOUBLE END"
    # DuckDB would read 2024_01 as 202401.
    return f"CASE WHEN contains({cell}, '_') THEN NULL ELSE coalesce({casts}, {missing}) END"


def _text(cell: str, verbatim: bool) -> str:
    if verbatim:
        return f"coalesce({cell}, '')"
    trimmed = f"trim({cell}, '{BLANKS}')"
    unguarded = rf"regexp_replace({trimmed}, '^''({FORMULA})', '\1')"
    value = rf"nfc_normalize(regexp_replace({unguarded}, '\r\n?', chr(10), 'g'))"
    return f"CASE WHEN {trimmed} NOT IN {MISSING} THEN {value} END"


def _fetch(connection: duckdb.DuckDBPyConnection, numeric: list[bool]) -> pd.DataFrame:
    """Gather the result piece by piece: fetched whole, it would be in memory twice."""
    import pandas as pd

    columns = [np.empty(0, dtype=np.float64 if yes else object) for yes in numeric]
    while len(chunk := connection.fetch_df_chunk(64)):
        for column, (_, piece) in zip(columns, chunk.items(), strict=True):
            column.resize(len(column) + len(piece), refcheck=False)
            column[-len(piece) :] = piece.to_numpy(dtype=column.dtype, na_value=np.nan)
    return pd.DataFrame(dict(enumerate(columns)), copy=False)
