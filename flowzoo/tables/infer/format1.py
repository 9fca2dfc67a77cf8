"""The columns that a run of format 1 trained on. Its folder does not hold them, so resuming
it must infer them again as its release did."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

from flowzoo.tables.columns import Column
from flowzoo.tables.files import holds_numbers, numbers
from flowzoo.tables.infer import kinds
from flowzoo.tables.infer import quantities as q
from flowzoo.tables.infer.bounds import find_bounds, find_strays
from flowzoo.tables.infer.kinds import LeftOut
from flowzoo.tables.infer.labels import MOST_LEVELS, category, label_counts

MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "-nan", "null", "NULL"]
MOST_ATOMS = 8
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|day)($|[\W_])")


def infer_column(name: str, cells: pd.Series, wanted: Any, how: kinds.How) -> Column | LeftOut:
    column = Column(name, missing=bool(cells.isna().any()))
    if wanted == "ignore" or cells.isna().all():
        return LeftOut.ASKED
    coded = cells.dtype == "category" or pd.api.types.infer_dtype(cells) == "boolean"
    if not how.from_file:
        coded = coded or kinds.look_like_labels(cells)
    text = coded or not holds_numbers(cells) or (wanted == "category" and cells.dtype.kind == "O")
    if text and wanted in (None, "category", "constant"):
        if wanted is None and kinds.why_not_labels(name, cells):
            return LeftOut.ASKED
        counts = label_counts(cells)
        rows, single = sum(counts.values()), sum(count == 1 for count in counts.values())
        free = len(counts) > max(1, min(MOST_LEVELS, rows / 2)) or single > max(10, rows / 5)
        return LeftOut.ASKED if free and not wanted else category(column, sorted(counts), wanted)
    narrow = cells.dtype == np.float32
    values = cells.to_numpy() if narrow else numbers(cells.to_frame(name), how.source)[:, 0]
    return _numbers(column, values[np.isfinite(values)], wanted, how.infer)


def _numbers(column: Column, values: np.ndarray, wanted: Any, infer: bool) -> Column | LeftOut:
    low, high, whole = float(values.min()), float(values.max()), q.is_whole(values)
    if low == high or wanted in ("category", "constant"):
        return category(column, q.decimals(np.unique(values)), wanted)
    if wanted == "continuous" or (wanted is None and not infer):
        return column
    distinct, counts = np.unique(q.sample_of(values), return_counts=True)
    if wanted is None:
        dates = whole and _DATE_NAME.search(column.name) and 19000101 <= low <= high <= 21001231
        if dates or kinds.counts_rows(column.name, values):
            return LeftOut.ASKED
        dense = whole and high - low < 4 * len(distinct) and len(distinct) > 2
        if len(distinct) <= min(q.FEW_VALUES, counts.sum() / 5) and not dense:
            levels = np.unique(values)
            if len(levels) <= q.FEW_VALUES and (counts.min() > 2 or (whole and len(levels) == 2)):
                return category(column, q.decimals(levels), None)
    if wanted == "integer" or (whole and wanted is None):
        column.kind = "integer"
        if q.is_short(low, high, len(values)):
            column.span = [low, high]
            q.bound_short_range(column, values)
            return column
    atoms = np.union1d(distinct[find_atoms(distinct, counts)], find_strays(values))
    shared, column.atoms = np.isin(distinct, atoms), q.decimals(atoms)
    column.step = find_step(distinct[~shared], counts[~shared])
    if isinstance(wanted, list):
        column.low, column.high = (None if bound is None else float(bound) for bound in wanted)
    elif wanted == "positive":
        column.low = 0.0
    else:
        ordinary, both = values[~np.isin(values, atoms)], wanted == "bounded"
        column.low, column.high = find_bounds(
            ordinary, column.atoms, column.kind == "integer", both
        )
    q.name_bounded_kind(column)
    return column


def find_atoms(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which of the sorted distinct values far more rows share than share those next to them."""
    padded = np.pad(counts, 5)
    # The second largest of ten neighbours, since the largest may be shared too.
    around = np.sort([padded[i : i + len(counts)] for i in range(11) if i != 5], 0)[-2] + 1
    ends = np.isin(np.arange(len(counts)), (0, len(counts) - 1))
    inner = (counts >= 5 * around) & (counts >= counts.sum() / 200)
    shared = inner | (ends & (counts >= 3 * around))
    if shared.sum() > MOST_ATOMS:  # so many are a coarser rounding of some of the rows
        shared &= ends | (counts >= 4 * np.median(counts[shared]))
        shared &= counts > np.sort(counts * shared)[-MOST_ATOMS - 1]
    return shared if len(counts) - shared.sum() >= 2 else np.zeros_like(shared)


def find_step(distinct: np.ndarray, counts: np.ndarray) -> float:
    """The usual distance between the values that rows share, or zero if few rows share any."""
    tied = counts > 1
    if tied.sum() < 2 or counts[tied].sum() < counts.sum() / 5:
        return 0.0
    # Values that are rare beside the typical one may have been written with more digits.
    typical = np.median(np.repeat(counts[tied], counts[tied]))
    kept = counts >= typical / 5
    gaps = np.diff(distinct[kept].astype(float), prepend=-math.inf, append=math.inf)
    nearest = np.minimum(gaps[:-1], gaps[1:])
    step = np.sort(np.repeat(nearest, counts[kept]))[counts[kept].sum() // 2]
    return float(f"{step:.4g}") if math.isfinite(step) else 0.0
