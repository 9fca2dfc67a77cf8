"""Splitting lines of text into rows of cells, with their line numbers."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from flowzoo.errors import FlowzooError

MAX_LINE = 2_000_000


class Row(NamedTuple):
    line: int  # where it starts, from 1
    last_line: int
    cells: list[str]


def lines_of(file: TextIO, skip: int) -> Iterator[str]:
    """The lines after the first `skip`."""
    lines = enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1)
    for number, line in islice(lines, skip, None):
        if "\0" in line and number == skip + 1:
            raise UnicodeError
        if len(line) == MAX_LINE:
            raise FlowzooError(f"line {number} is past the limit of {MAX_LINE:,} characters.")
        yield line


def split(
    lines: Iterable[str], separator: str, skip: int, *, strict: bool = False, empty: bool = False
) -> Iterator[Row]:
    """The rows that hold something and, with `empty`, those of separators alone.

    `lines` are those after the first `skip` of the file.
    """
    current = ""

    def trimmed() -> Iterator[str]:
        nonlocal current
        for current in lines:
            if separator == " ":
                yield current.replace("\t", " ").strip() + "\n"
            else:
                yield current

    reader = csv.reader(trimmed(), delimiter=separator, skipinitialspace=True, strict=strict)
    start = skip + 1
    try:
        for cells in reader:
            # A lone pair of quotes is how a table of one column spells an empty cell.
            if any(map(str.strip, cells)) or current.strip() == '""' or (empty and cells[1:]):
                yield Row(start, skip + reader.line_num, cells)
            start = skip + reader.line_num + 1
    except csv.Error as error:
        raise FlowzooError(
            f"line {start} has a quote that does not close at the end of its cell, or a cell "
            f"that is too long ({error}). Write a quote inside a quoted cell twice."
        ) from error


def fits(cells: list[str], width: int) -> bool:
    """Whether a row has `width` cells, trailing separators aside."""
    return len(cells) >= width and not any(map(str.strip, cells[width:]))


def ragged(row: Row, width: int) -> FlowzooError:
    return FlowzooError(
        f"line {row.line} has {len(row.cells)} cell(s) where the table has {width}. Correct or "
        "remove it, or set data.separator, data.decimal or data.skip if the file was misread."
    )
