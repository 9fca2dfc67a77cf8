"""Working out what kind of column each one is, or why it is left out."""

import math
import re
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flowzoo.errors import FlowzooError, unknown
from flowzoo.tables.columns import POOL, Column
from flowzoo.tables.dates import DAY
from flowzoo.tables.files import holds_numbers, numbers
from flowzoo.tables.files.cells import is_number
from flowzoo.tables.identifiers import PREFIX, Identifier
from flowzoo.tables.infer.labels import category, label_counts, pooled, too_long
from flowzoo.tables.infer.quantities import FEW_VALUES, describe_numbers, is_whole, sample_of
from flowzoo.tables.spellings import TIMES, find_dates, is_typed, read_dates, texts_of

KINDS = (
    *("continuous", "positive", "bounded", "integer", "date", "circular"),
    *("category", "constant", "identifier", "ignore"),
)
LOOKED_AT, NEARLY_ALL, MOST_STRAY_WORDS = 200, 0.9, 3
FEWEST_RUNNING, MANY_IDS = 20, 50
YYYYMMDD = 19000101, 21001231

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|([01]?\d|2[0-4]):[0-5]\d"
    rf"|.*\b({_MONTH})\b.*\d\d|\d\d?[- ]({_MONTH})\b",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£¥]|-?[\d.,]+ [^\d\s]{1,4}")
_QUANTITY_NAME = re.compile(
    r"(?i)year|age|day|week|month|hour|minute|second|time|length|depth|rank|^yr$"
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|serial)$|^id[\W_]|^unnamed: |^$)|[a-z]I[dD]$")
_CODE_NAME = re.compile(r"(?i)(^|[\W_])(zip|postal|plz)|(zip|post|[\W_])code$")
_DATE_NAME = re.compile(r"(?i)date|day")


class How(NamedTuple):
    """`infer` and `min_count` are the config's, and `source` names the data in errors."""

    infer: bool
    min_count: int
    source: str
    from_file: bool


class LeftOut(StrEnum):
    """Why a column is not modelled."""

    ASKED = "as asked"
    WEIGHTS = "the rows' weights"
    EMPTY = "empty"
    FEW = "fewer filled cells than data.min_count"
    DATES = "dates in mixed or unknown spellings; write them as 2020-01-31 to model them"
    DURATIONS = "durations; give them as numbers to model them"
    NESTED = "not single values"
    UNITS = "numbers with a unit; remove the unit to model them"


def check_kind(name: str, kind: Any) -> None:
    if isinstance(kind, dict):
        period = kind.get("circular")
        if len(kind) != 1 or not isinstance(period, list) or None in period:
            raise FlowzooError(
                f"The period of '{name}' must be {{circular: [start, end]}}, not {kind}."
            )
        check_kind(name, period)
    elif isinstance(kind, list):
        given = [bound for bound in kind if bound is not None]
        numeric = all(type(bound) in (int, float) and math.isfinite(bound) for bound in given)
        if len(kind) != 2 or not numeric or sorted(set(given)) != given:
            raise FlowzooError(f"The bounds of '{name}' must be [low, high], not {kind}.")
    elif kind not in KINDS and not _is_format(kind):
        raise unknown(f"kind for column '{name}':", kind, KINDS)


def _is_format(kind: Any) -> bool:
    return isinstance(kind, str) and "%" in kind


def infer_column(
    name: str, cells: pd.Series, wanted: Any, how: How
) -> Column | Identifier | LeftOut:
    """`wanted` is the user's kind for the column, if any."""
    if wanted == "ignore":
        return LeftOut.ASKED
    if cells.isna().all():
        return LeftOut.EMPTY
    if cells.count() < how.min_count:
        return LeftOut.FEW
    if wanted == "identifier":
        return _identifier(name, cells)
    column = Column(name, missing=bool(cells.isna().any()))
    if (
        wanted == "date"
        or _is_format(wanted)
        or (wanted is None and _may_be_dates(name, cells, how))
    ):
        if dates := find_dates(name, cells, wanted if _is_format(wanted) else None):
            values = read_dates(name, cells, dates)
            column.kind, column.dates, column.cycles = "date", vars(dates), True
            describe_numbers(column, values[np.isfinite(values)], "date", True, how.min_count)
            if dates.format in TIMES and column.fence:  # a time of day ends at midnight
                midnight = float(np.nanmin(values) // DAY * DAY)
                column.low = max(midnight, column.low or -math.inf)
                column.high = min(midnight + DAY - column.step, column.high or math.inf)
            return column
        if wanted:
            raise FlowzooError(
                f"The spelling of the dates in column '{name}' is not known. Give it as strftime "
                f"does, as in data.kinds.{name}='%d.%m.%Y'."
            )
    if wanted is None and how.infer and _CODE_NAME.search(name) and _are_codes(cells):
        cells = texts_of(cells).astype("category")
    labels = cells.dtype == "category" or look_like_labels(cells) or too_long(cells.dropna())
    if wanted in (None, "category", "constant") and (labels or not holds_numbers(cells)):
        return _labels(column, cells, wanted, how.min_count)
    if wanted == "category" and cells.dtype.kind not in "iuf":
        return _labels(column, cells, wanted, how.min_count)
    narrow = cells.dtype == np.float32
    values = cells.to_numpy() if narrow else numbers(cells.to_frame(name), how.source)[:, 0]
    values = values[np.isfinite(values)]  # an infinite cell is reported later, with its row
    if not len(values):
        return column
    if wanted is None and how.infer and counts_rows(name, values):
        return _identifier(name, cells)
    if wanted == "category" and np.unique(values, return_counts=True)[1].min() < how.min_count:
        return _labels(column, texts_of(cells), wanted, how.min_count)  # so that it has a pool
    return describe_numbers(column, values, wanted, how.infer, how.min_count)


def _are_codes(cells: pd.Series) -> bool:
    whole = cells.dtype.kind in "iuf" and (cells.dropna() % 1 == 0).all()
    return bool(whole and cells.nunique() > FEW_VALUES)


def _may_be_dates(name: str, cells: pd.Series, how: How) -> bool:
    if cells.dtype.kind in "iuf":
        numbered = how.infer and YYYYMMDD[0] <= cells.min() <= cells.max() <= YYYYMMDD[1]
        return numbered and (cells.nunique() > FEW_VALUES or bool(_DATE_NAME.search(name)))
    if is_typed(cells) or pd.api.types.infer_dtype(cells) == "time":
        return True
    if cells.dtype == "category" or pd.api.types.infer_dtype(cells) != "string":
        return False
    # A few labels that are all shared are as well a category, however they are meant.
    counts = cells.value_counts()
    few = len(counts) <= FEW_VALUES and counts.min() >= how.min_count
    some = cells.dropna()[:LOOKED_AT]
    return not few and (not holds_numbers(some) or bool(some.str.fullmatch(r"(19|20)\d{6}").all()))


def look_like_labels(cells: pd.Series) -> bool:
    """Truth values, or codes that are held as text: with a leading zero, or very long."""
    held = pd.api.types.infer_dtype(cells, skipna=True)
    if held != "string":
        return held == "boolean"
    distinct = pd.Series(cells.dropna().unique()).str.strip()
    return bool(distinct.str.fullmatch(r"0\d+|-?\d{16,}").any())


def why_not_labels(name: str, cells: pd.Series) -> LeftOut | None:
    if cells.dtype.kind in "mM":
        return LeftOut.DATES if cells.dtype.kind == "M" else LeftOut.DURATIONS
    if any(isinstance(cell, list | dict | set | np.ndarray) for cell in cells.dropna()[:LOOKED_AT]):
        return LeftOut.NESTED
    counts = cells.value_counts()
    texts = [str(level) for level in counts[counts > 0].index[:LOOKED_AT]]
    if len(texts) <= FEW_VALUES:
        return None
    for pattern, reason in ((_DATE.match, LeftOut.DATES), (_WITH_UNIT.fullmatch, LeftOut.UNITS)):
        if np.mean([pattern(text) is not None for text in texts]) > NEARLY_ALL:
            return reason
    words = [text for text in texts if not is_number(text)]
    if (
        cells.dtype != "category"
        and 0 < len(words) <= MOST_STRAY_WORDS
        and not look_like_labels(cells)
    ):
        row = int(np.flatnonzero(cells.astype(str) == words[0])[0]) + 1
        raise FlowzooError(
            f"Column '{name}' holds numbers, but row {row} has {words[0][:40]!r}. Correct such "
            f"cells or leave them empty. If they are labels, set data.kinds.{name}=category."
        )
    return None


def _labels(
    column: Column, cells: pd.Series, wanted: str | None, min_count: int
) -> Column | Identifier | LeftOut:
    if wanted is None and (reason := why_not_labels(column.name, cells)):
        return reason
    try:
        counts = label_counts(cells)
    except TypeError:
        return LeftOut.NESTED
    if not all(isinstance(k, bool) for k in counts) and min(counts.values()) < min_count:
        counts = {k if isinstance(k, str) else f"{k:.15g}": n for k, n in counts.items()}
    levels = pooled(counts, min_count)
    shared = sum(counts[level] for level in levels if level != POOL)
    if wanted is None and 2 * shared < sum(counts.values()):
        return _identifier(column.name, cells)
    if levels == [POOL]:
        raise FlowzooError(
            f"No label of column '{column.name}' is shared by {min_count} rows, so none can be "
            "stored. Choose another kind for it, or lower data.min_count."
        )
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        ranks = {str(level): k for k, level in enumerate(cells.dtype.categories)}
        levels.sort(key=lambda level: ranks.get(str(level), len(ranks)))
        column.dtype = "ordered"
    column.soft = wanted != "constant"
    return category(column, levels, wanted)


def counts_rows(name: str, values: np.ndarray) -> bool:
    """Whether these numbers are a running number, or many whole ones under a name like `id`."""
    sample = sample_of(values)
    distinct, count = np.unique(sample), len(sample)
    if not (distinct == np.round(distinct)).all():
        return False
    many = NEARLY_ALL * count if "index" in name.lower() else min(NEARLY_ALL * count, MANY_IDS)
    if _ID_NAME.search(name) and len(distinct) > many:
        return True
    unique = len(distinct) == count >= FEWEST_RUNNING
    running = unique and distinct[-1] - distinct[0] < 1.5 * len(values)
    return running and is_whole(values) and not _QUANTITY_NAME.search(name)


def _identifier(name: str, cells: pd.Series) -> Identifier:
    """New numbers start at a round one beyond the data's, and other values get a prefix."""
    empty, cells = round(float(cells.isna().mean()), 2), cells.dropna()
    texts = cells.astype(str) if cells.dtype.kind != "f" else cells.map("{:.0f}".format)
    if not texts.str.fullmatch(r"\d{1,30}").all():
        prefix = PREFIX
        while texts.str.startswith(prefix).any():  # the data are samples themselves
            prefix = PREFIX + prefix
        return Identifier(name, prefix=prefix, width=1, empty=empty)
    largest = max(map(int, texts))
    unit = 10 ** (len(str(largest)) - 1)
    start = (largest // unit + 1) * unit + 1
    numbers = cells.dtype.kind in "iuf" and start < 2**62
    return Identifier(
        name, start=start, width=0 if numbers else int(texts.str.len().min()), empty=empty
    )
