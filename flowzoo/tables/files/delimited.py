"""Reading CSV and its dialects.

DuckDB checks a file and counts its rows, then parses it where it lies. A file that it rejects is
first copied row by row without its titles, blank lines and padding, which also finds the line of
a real fault.
"""

from __future__ import annotations

import csv
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.batches import Batch, LateWords, Request, Strings
from flowzoo.tables.files.cells import BLANKS, FORMULA, GROUPED, MISSING, SPACE, SPACED
from flowzoo.tables.files.codes import all_codes, any_code
from flowzoo.tables.files.database import (
    database,
    is_gzip,
    literal,
    open_text,
    quoted,
    reason,
    select,
    utf8_copy,
)
from flowzoo.tables.files.layout import Layout, find_layout
from flowzoo.tables.files.marks import DOUBTFUL, marks_among, numeric_marks
from flowzoo.tables.files.options import Options
from flowzoo.tables.files.rows import MAX_LINE, fits, lines_of, ragged, split

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

HEAD_LINES = 1000
HEAD_CHARACTERS = 500_000
MOST_LABELS = 1000  # the commonest cells of a column, which settle whether NA is a label

# SQL is made of this module's constants, quoted marks and the placeholders c0, c1, ... alone.
_SOURCE = """read_csv($path, delim = $separator, header = $header, columns = $columns,
    auto_detect = false, quote = '"', escape = '"', allow_quoted_nulls = false, strict_mode = true,
    compression = 'none', hive_partitioning = false, buffer_size = 8388608)"""


@contextmanager
def open_delimited(
    path: Path, options: Options, text: bool, empty_rows: bool
) -> Iterator[DelimitedReader]:
    """`text` says whether the cells will be wanted as written, in which case padding matters."""
    import duckdb

    encoding = options.encoding
    lines = _head(path, encoding, options.skip or 0)
    layout = find_layout(lines, options)
    empty_rows = empty_rows and layout.width > 1
    padded = layout.separator + " " in lines[min(1, len(lines) - 1)]
    titled = layout.skip > (layout.names is not None)
    with database() as (connection, scratch):
        reader = None
        if not titled and not (padded and text):
            plain = encoding == "utf-8" and not is_gzip(path)
            source = path if plain else utf8_copy(path, encoding, scratch)
            if not _has_long_line(source):
                with suppress(duckdb.Error):
                    reader = DelimitedReader(
                        connection, source, layout, options.missing, empty_rows, tidy=False
                    )
        try:
            if reader is None:
                source = _tidy_copy(path, encoding, layout, empty_rows, scratch)
                reader = DelimitedReader(
                    connection, source, layout, options.missing, empty_rows, tidy=True
                )
            yield reader
        except duckdb.Error as error:
            raise FlowzooError(f"it cannot be read as a table: {reason(error)}.") from error


class DelimitedReader:
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        path: Path,
        layout: Layout,
        missing: list[str] | None,
        empty_rows: bool,
        tidy: bool,
    ) -> None:
        self.connection, self.layout = connection, layout
        self.names, self.width = layout.names, layout.width
        self.decimal: str | None = layout.decimal
        self.carried: dict[int, str] = {}
        self.guess_marks = missing is None
        self.marks = set(MISSING) if missing is None else {"", *missing}
        self.cells = [f"c{index}" for index in range(layout.width)]
        self.parameters = {
            "path": literal(path),
            "separator": "," if tidy else layout.separator,
            "header": not tidy and layout.skip == 1,
            "columns": dict.fromkeys(self.cells, "VARCHAR"),
        }
        self.source = (
            _SOURCE if tidy else f"{_SOURCE} WHERE {_is_row(self.cells, layout, empty_rows)}"
        )
        whole = list(compress(range(self.width), layout.whole))
        self.wordy = [index for index in range(self.width) if not layout.numeric[index]]
        terms = [(_commonest if layout.doubtful[i] else _any_doubtful)(f"c{i}") for i in self.wordy]
        suspect = any_code([f"c{index}" for index in whole])
        self.length, coded, *found = self._totals(["count(*)", suspect, *terms])
        self.codes = self._codes(whole) if coded else set()
        facts = dict(zip(self.wordy, found, strict=True))
        self.doubtful = {index for index, fact in facts.items() if fact}
        self.commonest = {index: fact for index, fact in facts.items() if layout.doubtful[index]}

    def batches(self, request: Request) -> Iterator[Batch]:
        strings = self.codes.union(request.strings, self.wordy)
        numbers = {
            index: _number(index, self.layout, self.marks)
            for index in range(self.width)
            if request.values and index not in strings
        }
        marks = self._marks(request.strings) if request.values else {}
        # pandas has NaN for both a missing cell and a word, so SQL tells them apart.
        named = "".join(f", {number} AS n{index}" for index, number in numbers.items())
        parsed = [
            f"n{i}" if i in numbers else _text(cell, marks.get(i, self.marks))
            for i, cell in enumerate(self.cells)
        ]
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

    def _codes(self, whole: list[int]) -> set[int]:
        suspects = self._having(whole, any_code(["cell"]))
        return set(self._having(suspects, all_codes(_text("cell", self.marks))))

    def _having(self, columns: list[int], test: str) -> list[int]:
        """Those for which an aggregate of `cell` is true. One for each would be slow to plan."""
        if not columns:
            return []
        cells = ", ".join(f"c{index}" for index in columns)
        long = f"SELECT unnest({columns}) AS place, unnest([{cells}]) AS cell FROM {self.source}"
        query = f"SELECT place FROM ({long}) GROUP BY place HAVING {test}"
        return [place for (place,) in self.connection.execute(query, self.parameters).fetchall()]

    def _marks(self, strings: Strings) -> dict[int, set[str]]:
        """The marks of those columns of strings in which some of the usual ones may be labels."""
        if not self.guess_marks:
            return {}
        marks = {
            i: marks_among(labels) - {*labels} | {""} for i, labels in strings.items() if labels
        }
        unknown = (self.doubtful | (strings.keys() - {*self.wordy})) - marks.keys()
        if unseen := unknown - self.commonest.keys():
            found = self._totals([_commonest(f"c{index}") for index in unseen])
            self.commonest |= zip(unseen, found, strict=True)
        for index in unknown:
            marks[index] = marks_among([cell.strip(BLANKS) for cell in self.commonest[index] or ()])
        return marks

    def _totals(self, terms: list[str]) -> tuple:
        query = f"SELECT {', '.join(terms)} FROM {self.source}"
        return self.connection.execute(query, self.parameters).fetchall()[0]

    def _strings(self, written: pd.Series) -> pd.Series:
        # A query on the connection itself would end the one that it is streaming.
        with self.connection.cursor() as cursor:
            cells = cursor.from_df(written.to_frame("c0"))
            return cells.project(f"{_text('c0', self.marks)} AS c0").df()["c0"]


def _head(path: Path, encoding: str, skip: int) -> list[str]:
    lines: list[str] = []
    size = 0
    with open_text(path, encoding) as file:
        for line in lines_of(file, skip):
            lines.append(line)
            size += len(line)
            if len(lines) >= HEAD_LINES or (size > HEAD_CHARACTERS and len(lines) >= 20):
                break
    return lines


def _has_long_line(path: Path) -> bool:
    """Whether a line may be longer than DuckDB's buffer. It drops a last one without a word."""
    with path.open("rb") as file:
        for start in range(0, path.stat().st_size, MAX_LINE):
            file.seek(start)
            if len(rest := file.readline(MAX_LINE)) == MAX_LINE and b"\r" not in rest:
                return True
    return False


def _tidy_copy(path: Path, encoding: str, layout: Layout, empty_rows: bool, scratch: Path) -> Path:
    copy = scratch / "tidy"
    with open_text(path, encoding) as file, copy.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n")
        lines = lines_of(file, layout.skip)
        for row in split(lines, layout.separator, layout.skip, strict=True, empty=empty_rows):
            if fits(row.cells, layout.width):
                writer.writerow(row.cells[: layout.width])
            elif any(map(str.strip, row.cells)) or len(row.cells) == 1:
                raise ragged(row, layout.width)
    return copy


def _is_row(cells: list[str], layout: Layout, empty_rows: bool) -> str:
    """SQL that passes over blank rows, and fails on padding that DuckDB would take for content."""
    filled = ", ".join(f"nullif(trim({cell}, '{BLANKS}'), '')" for cell in cells)
    test = f"coalesce({filled}) IS NOT NULL" + (" OR c0 = ''" if len(cells) == 1 else "")
    test = "true" if empty_rows else test
    if layout.separator == " ":
        faults = [f"coalesce(contains({cell}, chr(9)), true)" for cell in cells]
    else:
        words = [cell for cell, yes in zip(cells, layout.numeric, strict=True) if not yes]
        faults = [f"regexp_matches({cell}, '^ +\"')" for cell in words]
    failing = "".join(f"WHEN {fault} THEN error('padding') " for fault in faults)
    return f"CASE {failing} ELSE {test} END" if faults else test


def _any_doubtful(cell: str) -> str:
    """An aggregate: whether the column has a mark that may be a label."""
    likely = " OR ".join(f"contains({cell}, {quoted(mark)})" for mark in DOUBTFUL)
    return f"bool_or(CASE WHEN {likely} THEN trim({cell}, '{BLANKS}') IN {_listed(DOUBTFUL)} END)"


def _commonest(cell: str) -> str:
    return f"approx_top_k(coalesce({cell}, ''), {MOST_LABELS})"


def _listed(marks: Collection[str]) -> str:
    return f"({', '.join(map(quoted, sorted(marks)))})"


def _number(index: int, layout: Layout, marks: Collection[str]) -> str:
    """SQL for a cell's value: NaN if it is missing, and NULL if it is a word."""
    cell = f"c{index}"
    trimmed = f"replace(trim({cell}, '{BLANKS}'), '−', '-')"
    decimal = "." if index in layout.pointed else layout.decimal
    if decimal == layout.decimal and (layout.thousands or decimal == ","):
        other = "." if decimal == "," else ","
        # 1.234 beside decimal commas is a number only if the mark is certain, and 2.5 only if not.
        grouped = f"replace({trimmed}, '{other}', '')" if layout.thousands else "NULL"
        ungrouped = "NULL" if layout.thousands else trimmed
        spellings = [
            f"""replace(CASE WHEN NOT contains({cell}, '{other}') THEN {trimmed}
            WHEN regexp_full_match({trimmed}, '{GROUPED[decimal]}') THEN {grouped}
            ELSE {ungrouped} END, ',', '.')"""
        ]
    else:
        spellings = [cell, trimmed]  # each is worked out only where those before it fail
    marked = f"coalesce(trim({cell}, '{BLANKS}'), '') IN {_listed(marks)}"
    empty = f"CASE WHEN {marked} THEN 'nan'::DOUBLE END"
    # A late 1 234.5 makes strings of its column, which `numbers` takes. It cannot take 1 234,5.
    if layout.spaced[index] or decimal == "," or layout.thousands:
        joined = f"replace(regexp_replace({trimmed}, '{SPACE}', '', 'g'), ',', '.')"
        spellings += [
            f"CASE WHEN regexp_full_match({trimmed}, '{SPACED[decimal]}') THEN {joined} END"
        ]
    casts = ", ".join(f"try_cast({spelling} AS DOUBLE)" for spelling in spellings)
    value = f"coalesce({casts}, {empty})"
    if sentinels := numeric_marks(marks):
        value = f"CASE WHEN {value} IN {_listed(sentinels)} THEN 'nan'::DOUBLE ELSE {value} END"
    # DuckDB would read 2024_01 as 202401.
    scored = empty if any("_" in mark for mark in marks) else "NULL"
    return f"CASE WHEN contains({cell}, '_') THEN {scored} ELSE {value} END"


def _text(cell: str, marks: Collection[str]) -> str:
    """SQL for a cell as a trimmed string: NULL if it is missing."""
    trimmed = f"trim({cell}, '{BLANKS}')"
    unguarded = rf"regexp_replace({trimmed}, '^''({FORMULA})', '\1')"
    value = rf"nfc_normalize(regexp_replace({unguarded}, '\r\n?', chr(10), 'g'))"
    usual = f"NOT contains({cell}, chr(13)) AND NOT contains({cell}, chr(39))"
    value = f"CASE WHEN {usual} THEN nfc_normalize({trimmed}) ELSE {value} END"  # only for speed
    return f"CASE WHEN {trimmed} NOT IN {_listed(marks)} THEN {value} END"
