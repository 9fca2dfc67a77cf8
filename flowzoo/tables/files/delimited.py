"""Reading CSV and its dialects.

DuckDB checks a file and counts its rows, then parses it where it lies. A file that it rejects is
first copied row by row without its titles, blank lines and padding, which also finds the line of
a real fault.
"""

from __future__ import annotations

import csv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import compress, islice
from pathlib import Path
from typing import TYPE_CHECKING

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.batches import Batch, LateWords, Request
from flowzoo.tables.files.cells import BLANKS, FORMULA, GROUPED, MISSING
from flowzoo.tables.files.codes import all_codes, any_code
from flowzoo.tables.files.database import (
    database,
    is_gzip,
    literal,
    open_text,
    reason,
    select,
    utf8_copy,
)
from flowzoo.tables.files.layout import Layout, find_layout
from flowzoo.tables.files.rows import fits, ragged, split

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


@contextmanager
def open_delimited(
    path: Path,
    encoding: str,
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    skip: int | None,
    text: bool,
) -> Iterator[DelimitedReader]:
    """`text` says whether the cells will be wanted as written, in which case padding matters."""
    import duckdb

    lines = _head(path, encoding, skip or 0)
    layout = find_layout(lines, separator, decimal, header, skip)
    padded = layout.separator + " " in lines[min(1, len(lines) - 1)]
    titled = layout.skip > (layout.names is not None)
    with database() as (connection, scratch):
        reader = None
        if not titled and not (padded and text):
            plain = encoding == "utf-8" and not is_gzip(path)
            source = path if plain else utf8_copy(path, encoding, scratch)
            with suppress(duckdb.Error):
                reader = DelimitedReader(connection, source, layout, tidy=False)
        try:
            if reader is None:
                source = _tidy_copy(path, encoding, layout, scratch)
                reader = DelimitedReader(connection, source, layout, tidy=True)
            yield reader
        except duckdb.Error as error:
            raise FlowzooError(f"it cannot be read as a table: {reason(error)}.") from error


class DelimitedReader:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, path: Path, layout: Layout, tidy: bool
    ) -> None:
        self.connection, self.layout = connection, layout
        self.names, self.width = layout.names, layout.width
        self.cells = [f"c{index}" for index in range(layout.width)]
        self.parameters = {
            "path": literal(path),
            "separator": "," if tidy else layout.separator,
            "header": not tidy and layout.skip == 1,
            "columns": dict.fromkeys(self.cells, "VARCHAR"),
        }
        self.source = _SOURCE if tidy else f"{_SOURCE} WHERE {_is_row(self.cells, layout)}"
        whole = list(compress(range(self.width), layout.whole))
        self.length, *found = self._totals(["count(*)", *(any_code(f"c{i}") for i in whole)])
        self.codes = self._codes(list(compress(whole, found)))

    def batches(self, request: Request) -> Iterator[Batch]:
        strings = self.codes | request.strings
        numbers = {
            index: _number(cell, self.layout)
            for index, cell in enumerate(self.cells)
            if request.values and self.layout.numeric[index] and index not in strings
        }
        # pandas has NaN for both a missing cell and a word, so SQL tells them apart.
        named = "".join(f", {number} AS n{index}" for index, number in numbers.items())
        parsed = [f"n{i}" if i in numbers else _text(cell) for i, cell in enumerate(self.cells)]
        groups = [
            parsed if request.values else [],
            [f"coalesce({cell}, '')" for cell in self.cells] if request.text else [],
            [f"n{index} IS NULL" for index in numbers],
        ]
        source = f"(SELECT *{named} FROM {self.source})"
        for values, text, words in select(
            self.connection, groups, source, self.parameters, request.rows
        ):
            for index in compress(numbers, words.any()):
                if not request.text:
                    found = self._totals([f"bool_or({n} IS NULL)" for n in numbers.values()])
                    raise LateWords(set(compress(numbers, found)))
                values[index] = self._strings(text[index])
            yield Batch(values, text)

    def _codes(self, suspects: list[int]) -> set[int]:
        terms = [all_codes(_text(f"c{index}")) for index in suspects]
        return set(compress(suspects, self._totals(terms))) if terms else set()

    def _totals(self, terms: list[str]) -> tuple:
        query = f"SELECT {', '.join(terms)} FROM {self.source}"
        return self.connection.execute(query, self.parameters).fetchall()[0]

    def _strings(self, written: pd.Series) -> pd.Series:
        # A query on the connection itself would end the one that it is streaming.
        with self.connection.cursor() as cursor:
            cells = cursor.from_df(written.to_frame("c0"))
            return cells.project(f"{_text('c0')} AS c0").df()["c0"]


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


def _text(cell: str) -> str:
    """SQL for a cell as a trimmed string: NULL if it is missing."""
    trimmed = f"trim({cell}, '{BLANKS}')"
    unguarded = rf"regexp_replace({trimmed}, '^''({FORMULA})', '\1')"
    value = rf"nfc_normalize(regexp_replace({unguarded}, '\r\n?', chr(10), 'g'))"
    return f"CASE WHEN {trimmed} NOT IN {MISSING} THEN {value} END"
