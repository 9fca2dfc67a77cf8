"""What a cell holds: a number, a word or nothing."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    import pandas as pd

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "-nan", "null", "NULL", "?")
_NO_NUMBER = ("", "NaN", "nan")  # what `numbers` takes for NaN once the marks are gone
BLANKS = " \t\u00a0"
LARGEST_EXACT = 2**53  # a float64 holds every whole number up to it

# These patterns are read both by Python and by DuckDB.
_NUMBER = r"[-+−]?(?:(?:[0-9]+{0}?[0-9]*|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
WHOLE = "[-+]?[0-9]+"
_GROUPED = r"[-+−]?[1-9][0-9]{{0,2}}(?:{1}[0-9]{{3}})+(?:{0}[0-9]*)?"
PLAIN = {".": _NUMBER.format("[.]"), ",": _NUMBER.format(",")}  # by decimal mark
GROUPED = {".": _GROUPED.format("[.]", ","), ",": _GROUPED.format(",", "[.]")}  # with thousands
SPACE = "[ \u00a0\u202f\u2009\u2019]"  # between thousands; the last is the Swiss apostrophe
SPACED = {".": _GROUPED.format("[.]", SPACE), ",": _GROUPED.format(",", SPACE)}
ANY_NUMBER = re.compile("|".join([*PLAIN.values(), *GROUPED.values(), *SPACED.values()]))

# A spreadsheet runs text that starts like this, unless an apostrophe comes first.
FORMULA = r"\s*[-+=@]\s*\S"
_ACCOUNTING = re.compile(r"\(([0-9][0-9.]*)\)|([0-9][0-9.]*)-")


class NotNumbers(FlowzooError):
    """A column that must hold numbers does not. `cause` says how, without a remedy."""

    def __init__(self, source: str, cause: str, remedy: str) -> None:
        super().__init__(f"{source}: {cause}. {remedy}")
        self.cause = cause


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return ANY_NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell not in MISSING and not is_number(cell)


def numbers(frame: pd.DataFrame, source: str, first_row: int = 0) -> np.ndarray:
    """The frame as float64, rows × columns. NaN and inf pass; text is an error.

    `first_row` is the count of rows in `source` above the frame, for the row that a message names.
    """
    values = np.empty(frame.shape, dtype=np.float64)
    for index, (name, column) in enumerate(frame.items()):
        values[:, index] = _floats(column, source, str(name), first_row)
    return values


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as numbers: at least half of its filled cells are numbers."""
    if column.dtype.kind in "biufcmM":
        return column.dtype.kind in "biuf"
    filled = _strings(column).dropna()
    if filled.map(is_number).astype(bool).any():  # alone, (1) and (2) are labels
        filled = filled.map(_signed)
    return bool(2 * filled.map(is_number).astype(bool).sum() >= len(filled))


def as_strings(column: pd.Series) -> pd.Series:
    """The cells as trimmed strings, NaN if missing. The float 7.0 is spelt as the integer is."""
    import pandas as pd

    if column.dtype.kind == "f":
        cells = [str(cell).removesuffix(".0") for cell in column.to_numpy()]
    else:
        cells = [str(cell).strip(BLANKS) for cell in column.tolist()]
    strings = pd.Series(cells, index=column.index, dtype="str")
    return strings.mask(column.isna())


def _strings(column: pd.Series) -> pd.Series:
    """The cells as trimmed strings indexed by position, with NaN for the missing ones."""
    cells = column.astype(object).reset_index(drop=True)
    strings = cells.map(_string).astype(object)
    return strings.mask(cells.isna() | strings.isin(_NO_NUMBER))


def _string(cell: object) -> str:
    if isinstance(cell, bool | np.bool_ | np.floating):
        cell = float(cell)
    return str(cell).strip()


def _signed(cell: str) -> str:
    """An accountant's (1.5) or 1.5- as -1.5."""
    found = _ACCOUNTING.fullmatch(cell)
    return f"-{found[1] or found[2]}" if found else cell


def _floats(column: pd.Series, source: str, name: str, first_row: int) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    strings = _strings(column).map(_signed, na_action="ignore").astype(object)
    filled = strings.dropna()
    others = filled[~filled.str.fullmatch(PLAIN["."]).astype(bool)]
    spaced = others.str.fullmatch(SPACED["."]).astype(bool)
    if spaced.any():
        strings, others = strings.replace(SPACE, "", regex=True), others[~spaced]
    if others.empty and column.dtype.kind not in "mM":
        return strings.replace("−", "-", regex=True).to_numpy(dtype=np.float64)
    if not holds_numbers(column):
        kind = {"M": "dates", "m": "durations", "c": "complex numbers"}.get(column.dtype.kind)
        example = f" (such as {others.iloc[0][:40]!r})" if len(others) else ""
        raise NotNumbers(
            source,
            f"column '{name}' holds {kind or 'text'}{example}, not numbers",
            f"Leave it out with --drop {name if name.isidentifier() else repr(name)}.",
        )
    words = others[~others.map(is_number).astype(bool)]
    if words.empty:
        stray, remedy = others, "Give the decimal mark with data.decimal=, or data.decimal=."
    else:
        stray = words
        remedy = (
            "Correct the cell or, if it marks a missing value, list it in data.missing. "
            f"If the column holds labels, set data.kinds.{name}=category."
        )
    row, cell = first_row + stray.index[0] + 1, stray.iloc[0][:40]
    raise NotNumbers(source, f"column '{name}' holds numbers, but row {row} has {cell!r}", remedy)
