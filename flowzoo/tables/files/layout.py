"""Working out a delimited file's separator, header and decimal mark from its first lines.

DuckDB's own guess takes a title for the header and a padded number for text, without a word.
"""

import re
import unicodedata
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.cells import (
    FORMULA,
    GROUPED,
    MISSING,
    PLAIN,
    SPACE,
    SPACED,
    WHOLE,
    is_number,
    is_word,
)
from flowzoo.tables.files.marks import DOUBTFUL
from flowzoo.tables.files.options import Options
from flowzoo.tables.files.rows import Row, fits, ragged, split

MAX_COLUMNS = 5000
SEPARATORS = "\t;|, "  # in order of precedence; the space stands for any run of spaces and tabs

_SPACED = re.compile("|".join(SPACED.values()))


class Layout(NamedTuple):
    separator: str
    width: int
    names: list[str] | None
    skip: int  # lines above the first row of data, the header's among them
    numeric: list[bool]  # whether each column has held only numbers so far
    whole: list[bool]  # the same, for whole numbers
    spaced: list[bool]  # whether each column has had a number such as 1 234
    doubtful: list[bool]  # or a mark that may be a label
    decimal: str
    thousands: bool  # whether the mark is so certain that the other one can group digits
    pointed: set[int]  # columns that plainly have decimal points, whatever the others have


def find_layout(lines: list[str], options: Options) -> Layout:
    """Settle whatever the user left open. `lines` are the first ones after `skip`."""
    _, separator, decimal, header, skip, missing = options
    guessed = separator is None and decimal is None
    separator = separator or _separator(lines, decimal)
    written = _rows(lines, separator, skip or 0)
    marks = set(missing or ()) - {""}
    rows = [r._replace(cells=["NA" if c in marks else c for c in r.cells]) for r in written]
    if not rows:
        raise FlowzooError("the file is empty" + (f" below data.skip={skip}." if skip else "."))
    usual = _usual_length(rows)
    lengths = [max((i + 1 for i, cell in enumerate(r.cells) if cell), default=1) for r in rows]
    width = max((length for length in lengths if length <= usual), default=usual)
    if width > MAX_COLUMNS:
        raise FlowzooError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    body = [row for row in rows if fits(row.cells, width)]
    numeric = _numeric_columns(body[len(body) // 2 :], width)

    titles = [] if skip is not None else _titles(rows, width, numeric)
    first, *rest = rows[len(titles) :]
    if not fits(first.cells, width):
        raise ragged(first, width)
    rest = [row for row in rest if fits(row.cells, width)]
    named = _is_header(first, rest, numeric) if header is None else header
    data = rest if named else [first, *rest]
    names = written[len(titles)].cells[:width] if named else None
    if named and skip is None:
        _refuse_second_header(first, rest, numeric)
    if not named:
        if guessed and separator == "," and width == 2:
            _refuse_split_decimals(data, titled=bool(titles))
        names = _names_in_comment(titles, width) if header is None else None
        # With no header to vouch for them, lines above may be a faulty header or faulty rows.
        for title in titles:
            apart = separator == " " and first.line > titles[-1].last_line + 1
            prose = apart or sum(map(bool, title.cells)) == 1
            if not title.cells[0].startswith("#") and not prose:
                raise ragged(title, width)

    pointed = set() if decimal else {index for index in numeric if _has_points(data, index)}
    others = [index for index in numeric if index not in pointed]
    decimal, thousands = (decimal, True) if decimal else _decimal(data, others)
    columns = [{row.cells[index] for row in data} for index in range(width)]
    return Layout(
        separator,
        width,
        names and [_name(cell) or f"x{index}" for index, cell in enumerate(names)],
        first.last_line if named else first.line - 1 if titles else skip or 0,
        [not any(map(is_word, cells)) for cells in columns],
        [all(map(_could_be_whole, cells)) for cells in columns],
        [any(map(_SPACED.fullmatch, cells)) for cells in columns],
        [not cells.isdisjoint(DOUBTFUL) for cells in columns],
        decimal,
        thousands,
        pointed,
    )


def _rows(lines: list[str], separator: str, skip: int = 0) -> list[Row]:
    rows = split(lines, separator, skip)
    return [row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows]


def _could_be_whole(cell: str) -> bool:
    return cell in MISSING or re.fullmatch(WHOLE, cell) is not None


def _name(cell: str) -> str:
    return unicodedata.normalize("NFC", re.sub(f"^'({FORMULA})", r"\1", cell))


def _usual_length(rows: list[Row]) -> int:
    """The commonest count of cells in the lower half, where no title is."""
    lengths = [len(row.cells) for row in rows]
    lower = Counter(lengths[len(rows) // 2 :])
    return max(lower, key=lambda length: (lower[length], lengths.count(length)), default=0)


def _separator(lines: list[str], decimal: str | None) -> str:
    """Prefer a separator that splits every row alike, then the one that uncovers most numbers."""
    lines = [line for line in lines if line.strip(SEPARATORS + "\r\n")][:200]
    name, *below = [line.strip() for line in lines] or [""]
    if name.isidentifier() and any(map(_SPACED.fullmatch, below)) and not any(map(is_word, below)):
        return ";"  # one name above a column such as 1 234
    scores: dict[str, tuple[bool, int]] = {}
    for separator in SEPARATORS:
        try:
            rows = _rows(lines, separator)
        except FlowzooError:
            continue
        usual = _usual_length(rows)
        if usual < 2:
            continue
        cells = [cell for row in rows if len(row.cells) == usual for cell in row.cells]
        found = sum(map(is_number, cells))
        if separator == " ":
            # Spaces also occur inside cells, so they separate only what nothing else explains.
            rivals = any(s in cell for cell in cells if is_word(cell) for s in scores)
            grouped = any(even and _has_spaced(lines, s) for s, (even, _) in scores.items())
            if found and not rivals and not grouped and "\t" not in scores:
                return separator
        elif not (separator == decimal and is_number(",".join(rows[-1].cells))):
            scores[separator] = (all(len(row.cells) == usual for row in rows), found)
    return max(scores, key=scores.__getitem__, default=";" if decimal == "," else ",")


def _has_spaced(lines: list[str], separator: str) -> bool:
    """Whether the separator leaves a number such as 1 234 below a line without digits."""
    first, *rest = _rows(lines, separator)
    named = not any(map(is_number, " ".join(first.cells).split()))
    return named and any(_SPACED.fullmatch(cell) for row in rest for cell in row.cells)


def _numeric_columns(rows: list[Row], width: int) -> list[int]:
    def mostly_numbers(index: int) -> bool:
        filled = [row.cells[index] for row in rows if row.cells[index] not in MISSING]
        return 2 * sum(map(is_number, filled)) >= len(filled) > 0

    return [index for index in range(width) if mostly_numbers(index)]


def _all_words(row: Row, numeric: list[int]) -> bool:
    """Whether the row has words, and no number, where the table has numbers."""
    cells = [row.cells[index] for index in numeric if index < len(row.cells)]
    return any(map(is_word, cells)) and not any(map(is_number, cells))


def _titles(rows: list[Row], width: int, numeric: list[int]) -> list[Row]:
    """The rows above the table: a title, comments or the details of an export."""
    count = 0
    for index, (row, below) in enumerate(pairwise(rows)):
        filled = [cell for cell in row.cells if cell]
        if not filled or not is_word(filled[0]):
            break
        padded = len(filled) == 1 < width and row.cells[0] and 0 in numeric
        if padded or not fits(row.cells, width) or filled[0].startswith("sep="):
            if count == index:
                count += 1
        elif fits(below.cells, width) and _all_words(below, numeric):
            # As wide as the table, like a spreadsheet's padded title. It could be data or a
            # header, so it goes only if a header follows and something sets it apart.
            apart = below.line > row.last_line + 1 or row.cells[0].startswith("#")
            sparse = len(filled) == 1 and sum(map(bool, below.cells)) > 1
            above = rows[count : index + 1]
            if (apart or sparse) and not any(_could_be_data(r, width, numeric) for r in above):
                count = index + 1
        if index > count + 20:
            break
    return rows[:count]


def _could_be_data(row: Row, width: int, numeric: list[int]) -> bool:
    return fits(row.cells, width) and all(is_number(row.cells[index]) for index in numeric)


def _is_header(first: Row, rest: list[Row], numeric: list[int]) -> bool:
    mostly_empty = 2 * sum(map(bool, first.cells[: len(numeric)])) < len(numeric)
    if not numeric or (_all_words(first, numeric) and not mostly_empty):
        return True
    cells = [first.cells[index] for index in numeric]
    doubtful = any(map(is_word, cells))
    if len(cells) > 1 and rest and all(re.fullmatch("[0-9]{1,4}", cell) for cell in cells):
        # Names such as 0,1,2 or 2019,2020, unlike anything below them.
        below = [row.cells[index] for row in rest for index in numeric]
        counting = all(int(b) == int(a) + 1 for a, b in pairwise(cells))
        years = 1900 <= int(cells[0]) <= 2100 and not any(cell in cells for cell in below)
        doubtful = counting and (years or not any(cell.lstrip("-").isdigit() for cell in below))
    if doubtful:
        raise FlowzooError(
            f"line {first.line} ({_shown(first)}) could be column names or a row of data. "
            "Say which with data.header=true or data.header=false, or pass over it with "
            f"data.skip={first.last_line}."
        )
    return False


def _refuse_second_header(first: Row, rest: list[Row], numeric: list[int]) -> None:
    # One word in one of several columns is only a stray cell, which `numbers` reports.
    for row in rest[: 1 if len(first.cells) == 1 else 20]:
        words = sum(is_word(row.cells[index]) for index in numeric)
        if _all_words(row, numeric) and words >= min(2, len(first.cells)):
            raise FlowzooError(
                f"both line {first.line} and line {row.line} ({_shown(row)}) have words above "
                f"columns of numbers. If the names are on line {row.line}, set "
                f"data.skip={row.line - 1}; otherwise correct or remove that line."
            )


def _refuse_split_decimals(data: list[Row], titled: bool) -> None:
    """Two columns of digits are perhaps one, if they have one name or the likes of 3,05."""
    lines = [",".join(row.cells) for row in data]
    if all(re.fullmatch(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?", line) for line in lines):
        for row, line in zip(data, lines, strict=True):
            if titled or re.search("^-0,|,0[0-9]", line):
                raise FlowzooError(
                    f"line {row.line} ({line}) could be one number or two. Set data.decimal=, "
                    "for one, or data.separator=, for two."
                )


def _names_in_comment(titles: list[Row], width: int) -> list[str] | None:
    """The header as numpy.savetxt writes it: `# a b c`."""
    if titles and titles[-1].cells[0] == "#" and len(titles[-1].cells) == width + 1:
        return titles[-1].cells[1:]
    return None


def _has_points(data: list[Row], index: int) -> bool:
    """Whether a column has no comma, and a point that cannot stand between thousands."""
    cells = [row.cells[index] for row in data]
    points = (cell for cell in cells if "." in cell and is_number(cell))
    plain = any(not re.fullmatch(GROUPED[","], cell) for cell in points)
    return plain and not any("," in cell for cell in cells)


def _decimal(data: list[Row], numeric: list[int]) -> tuple[str, bool]:
    """The decimal mark, and whether some cell such as 1.234,5 proves that digits are grouped."""
    cells = [(row.line, row.cells[index]) for row in data for index in numeric]
    commas = [(line, cell) for line, cell in cells if "," in cell and is_number(cell)]
    if not commas:
        return ".", False
    for mark, other in (".,", ",."):
        if any(re.fullmatch(GROUPED[mark], c) and mark in c and other in c for _, c in commas):
            return mark, True
    doubtful = commas
    if any(
        re.fullmatch(PLAIN[","], re.sub(SPACE, "", c)) and not re.fullmatch(GROUPED["."], c)
        for _, c in commas
    ):
        doubtful = [(n, c) for n, c in cells if "." in c and re.fullmatch(GROUPED[","], c)]
    if doubtful:
        line, cell = doubtful[0]
        raise FlowzooError(
            f"in '{cell}' on line {line}, the mark could set off decimals or thousands. Give the "
            "decimal mark with data.decimal=, or data.decimal=."
        )
    return ",", False


def _shown(row: Row) -> str:
    text = ", ".join(row.cells)
    return repr(text if len(text) <= 60 else text[:57] + "...")
