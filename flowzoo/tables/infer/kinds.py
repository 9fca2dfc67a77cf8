"""Working out what kind of column each one is, or why it is left out."""

import math
import re
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from flowzoo.errors import FlowzooError, unknown
from flowzoo.tables.columns import Column
from flowzoo.tables.files import holds_numbers, numbers
from flowzoo.tables.files.cells import is_number
from flowzoo.tables.infer.bounds import find_atoms, find_bounds, find_step, find_strays

KINDS = ("continuous", "positive", "bounded", "integer", "category", "constant", "ignore")
SAMPLE = 200_000
MOST_LEVELS = 1000
FEW_VALUES = 12

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d$|([01]?\d|2[0-4]):[0-5]\d"
    rf"|.*\b({_MONTH})\b.*\d\d|\d\d?[- ]({_MONTH})\b",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£¥]")
_QUANTITY_NAME = re.compile(r"(?i)year|age|day|week|month|hour|minute|second|time|length|depth")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|serial)$|^id[\W_]|^unnamed: |^$)|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|day)($|[\W_])")


class LeftOut(StrEnum):
    """Why a column is not modelled."""

    ASKED = "as asked"
    WEIGHTS = "the rows' weights"
    EMPTY = "empty"
    DATES = "dates"
    DURATIONS = "durations"
    NESTED = "not single values"
    UNITS = "numbers with a unit; remove the unit to model them"
    TEXT = "free text or an identifier"
    IDENTIFIER = "an identifier"


def check_kind(name: str, kind: Any) -> None:
    if isinstance(kind, list):
        given = [bound for bound in kind if bound is not None]
        numeric = all(type(bound) in (int, float) and math.isfinite(bound) for bound in given)
        if len(kind) != 2 or not numeric or sorted(set(given)) != given:
            raise FlowzooError(f"The bounds of '{name}' must be [low, high], not {kind}.")
    elif kind not in KINDS:
        raise unknown(f"kind for column '{name}':", kind, KINDS)


def infer_column(
    name: str, cells: pd.Series, wanted: Any, infer: bool, source: str
) -> Column | LeftOut:
    """The column, or the reason to leave it out. `wanted` is the user's kind for it, if any."""
    if wanted == "ignore":
        return LeftOut.ASKED
    missing = bool(cells.isna().any())
    if missing and cells.isna().all():
        return LeftOut.EMPTY
    labels = isinstance(cells.dtype, pd.CategoricalDtype) or _look_like_labels(cells)
    if wanted in (None, "category", "constant") and (labels or not holds_numbers(cells)):
        return _labels(name, cells, missing, wanted)
    if wanted == "category" and cells.dtype.kind not in "iuf":
        return _labels(name, cells, missing, wanted)
    values = (
        cells.to_numpy()
        if cells.dtype == np.float32
        else numbers(cells.to_frame(name), source)[:, 0]
    )
    return _numbers(Column(name, missing=missing), values, wanted, infer)


def _look_like_labels(cells: pd.Series) -> bool:
    """Truth values, or codes such as 007 that are held as text."""
    first = cells.iloc[:1000]
    held = pd.api.types.infer_dtype(first, skipna=True)
    return held == "boolean" or (held == "string" and bool(first.str.fullmatch(r"0\d+").any()))


def _labels(name: str, cells: pd.Series, missing: bool, wanted: str | None) -> Column | LeftOut:
    if wanted is None and cells.dtype.kind in "mM":
        return LeftOut.DATES if cells.dtype.kind == "M" else LeftOut.DURATIONS
    try:
        counts = cells.value_counts()
    except TypeError:
        return LeftOut.NESTED
    counts = counts[counts > 0]
    seen = list(counts.index)
    if wanted is None and len(seen) > 1:
        texts = [str(level) for level in seen[:200]]
        # A few labels such as 10-10-10 are dates only if they have a year.
        dated = len(seen) > FEW_VALUES or all(re.search(r"(19|20)\d\d", text) for text in texts)
        if dated and np.mean([_DATE.match(text) is not None for text in texts]) > 0.9:
            return LeftOut.DATES
        if (
            np.mean([_WITH_UNIT.fullmatch(text) is not None for text in texts]) > 0.9
            and len(seen) > FEW_VALUES
        ):
            return LeftOut.UNITS
        words = [text for text in texts if not is_number(text)]
        if cells.dtype != "category" and 0 < len(words) <= 3 and len(texts) > FEW_VALUES:
            row = int(np.flatnonzero(cells.astype(str) == words[0])[0]) + 1
            raise FlowzooError(
                f"Column '{name}' holds numbers, but row {row} has {words[0][:40]!r}. Correct such "
                f"cells or leave them empty. If they are labels, set data.kinds.{name}=category."
            )
        if len(seen) > min(MOST_LEVELS, counts.sum() / 2) or (counts == 1).sum() > max(
            10, counts.sum() / 5
        ):
            return LeftOut.TEXT
    if all(isinstance(level, bool | np.bool_) for level in seen):
        return _category(Column(name, missing=missing), sorted(map(bool, seen)), wanted)
    if all(isinstance(level, int | float | np.number) for level in seen):
        return _category(Column(name, missing=missing), sorted(map(float, seen)), wanted)
    return _category(Column(name, missing=missing), _spellings([*map(str, seen)]), wanted)


def _spellings(labels: list[str]) -> list[str]:
    """One spelling of each label, from labels that come most frequent first.

    male, Male and MALE are one. Short codes and mixed case, as in Aa or AaBb, may mean something.
    """
    alike: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        alike.setdefault(label.strip().casefold(), []).append(label)
    kept = []
    for word, forms in alike.items():
        usual = {word, word.upper(), word.title(), word.capitalize()}
        typed = (len(word) > 2 or word == "no") and all(form.strip() in usual for form in forms)
        kept += forms[:1] if typed else forms
    return sorted(kept)


def _category(column: Column, levels: list[Any], wanted: str | None) -> Column:
    most = 1 if wanted == "constant" else MOST_LEVELS
    if len(levels) > most:
        raise FlowzooError(
            f"Column '{column.name}' has {len(levels):,} different values, and a {wanted} can have "
            f"at most {most:,}. Choose another kind for it."
        )
    column.kind, column.levels = "category" if len(levels) > 1 else "constant", levels
    return column


def _numbers(column: Column, values: np.ndarray, wanted: Any, infer: bool) -> Column | LeftOut:
    values = values[np.isfinite(values)]  # an infinite cell is reported later, with its row
    if not len(values):
        return column
    low, high = float(values.min()), float(values.max())
    if low == high or wanted in ("category", "constant"):
        return _category(column, _decimals(np.unique(values)), wanted)
    if wanted == "continuous" or (wanted is None and not infer):
        return column
    whole = max(-low, high) < 2**53 and bool((values == np.round(values)).all())
    sample = values[:: math.ceil(len(values) / SAMPLE)]
    distinct, counts = np.unique(sample, return_counts=True)
    if wanted is None:
        if reason := _why_not_a_quantity(column.name, values, distinct, len(sample), whole):
            return reason
        dense = whole and high - low < 4 * len(distinct) and len(distinct) > 2
        if len(distinct) <= min(FEW_VALUES, len(sample) / 5) and not dense:
            levels = np.sort(pd.unique(values))
            if len(levels) <= FEW_VALUES and (counts.min() > 2 or (whole and len(levels) == 2)):
                return _category(column, _decimals(levels), None)
    if wanted == "integer" or (whole and wanted is None):
        column.kind = "integer"
    if column.kind == "integer" and high - low < min(
        max(FEW_VALUES, math.sqrt(len(values)) / 2), 256
    ):
        column.span = [low, high]
        # An end that many rows sit on is a bound; one that few reach is just the last one seen.
        crowded = [(values == end).sum() >= max(20, len(values) / 100) for end in column.span]
        column.low = low if crowded[0] else 0.0 if low >= 0 else None
        column.high = high if crowded[1] else None
        return column
    shared = find_atoms(distinct, counts)
    atoms = np.union1d(distinct[shared], find_strays(values))
    shared, column.atoms = np.isin(distinct, atoms), _decimals(atoms)
    column.step = find_step(distinct[~shared], counts[~shared])
    if isinstance(wanted, list):
        column.low, column.high = (None if bound is None else float(bound) for bound in wanted)
    elif wanted == "positive":
        column.low = 0.0
    else:
        ordinary = values[~np.isin(values, atoms)] if len(atoms) else values
        column.low, column.high = find_bounds(
            ordinary, column.atoms, column.kind == "integer", wanted == "bounded"
        )
    if column.kind != "integer" and (column.low, column.high) != (None, None):
        column.kind = "positive" if (column.low, column.high) == (0, None) else "bounded"
    return column


def _decimals(values: np.ndarray) -> list[float]:
    """Python floats, with float32's 0.1 as 0.1."""
    return [float(str(value)) + 0.0 for value in values]


def _why_not_a_quantity(
    name: str, values: np.ndarray, distinct: np.ndarray, count: int, whole: bool
) -> LeftOut | None:
    if not (distinct == np.round(distinct)).all():
        return None
    if _DATE_NAME.search(name) and 19000101 <= distinct[0] <= distinct[-1] <= 21001231:
        return LeftOut.DATES
    if _ID_NAME.search(name) and len(distinct) > (
        0.9 * count if "index" in name.lower() else min(0.9 * count, 50)
    ):
        return LeftOut.IDENTIFIER
    running = len(distinct) == count >= 20 and distinct[-1] - distinct[0] < 1.5 * len(values)
    if whole and running and not _QUANTITY_NAME.search(name):
        return LeftOut.IDENTIFIER
    return None


def order_levels(column: Column, codes: np.ndarray, others: np.ndarray) -> None:
    """Put a category's levels in the order along which the other columns change most.

    The levels lie side by side on one coordinate, where a steady trend is the easiest to learn.
    `others` are standardized, with zero for an empty cell.
    """
    known = np.isfinite(codes)
    counts = np.bincount(codes[known].astype(int), minlength=len(column.levels))
    sums = np.zeros((len(counts), others.shape[1]))
    np.add.at(sums, codes[known].astype(int), others[known])
    means = sums / (counts[:, None] + 1)
    direction = np.linalg.svd(means * np.sqrt(counts)[:, None], full_matrices=False)[2][0]
    places = means @ (direction * np.sign(direction[np.abs(direction).argmax()]))
    column.levels = [column.levels[i] for i in np.argsort(places, kind="stable")]
