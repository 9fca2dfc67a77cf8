"""The kind, steps, shared values and bounds of a column of numbers or dates."""

import math
from typing import Any

import numpy as np

from flowzoo.tables.columns import MOST_COUNTED, Column
from flowzoo.tables.frames import LAST_DIGITS
from flowzoo.tables.infer import bounds, periods, steps
from flowzoo.tables.infer.labels import category

SAMPLE = 200_000
FEW_VALUES, FLOAT32_DIGITS = 12, 6
MAJOR_SHARE, MOST_MAJOR, CODES_COVER = 0.005, 32, 0.98
CROWD, CROWDED_SHARE, HEAPED_SHARE = 20, 0.01, 0.005


def decimals(values: np.ndarray) -> list[float]:
    """Python floats, with float32's 0.1 as 0.1."""
    return [float(str(value)) + 0.0 for value in values]


def is_whole(values: np.ndarray) -> bool:
    return bool(np.abs(values).max() < 2**53 and (values == np.round(values)).all())


def sample_of(values: np.ndarray) -> np.ndarray:
    return values[:: math.ceil(len(values) / SAMPLE)]


def is_short(low: float, high: float, count: int) -> bool:
    """Whether so many rows can give each whole number in the range a probability of its own."""
    return high - low < min(max(FEW_VALUES, math.sqrt(count) / 2), MOST_COUNTED)


def bound_short_range(column: Column, values: np.ndarray) -> None:
    """An end that many rows sit on is a bound; one that few reach is just the last one seen."""
    low, high = float(values.min()), float(values.max())
    crowd = max(CROWD, CROWDED_SHARE * len(values))
    column.low = low if (values == low).sum() >= crowd else 0.0 if low >= 0 else None
    column.high = high if (values == high).sum() >= crowd else None


def name_bounded_kind(column: Column) -> None:
    if column.kind == "continuous" and (column.low, column.high) != (None, None):
        column.kind = "positive" if (column.low, column.high) == (0, None) else "bounded"


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and their counts, where those that differ only by rounding noise are one."""
    distinct, counts = np.unique(values, return_counts=True)
    if distinct.dtype == np.float32:
        distinct = distinct.astype(str).astype(np.float64)
    apart = (np.diff(distinct) > LAST_DIGITS * np.abs(distinct[1:])) | (np.diff(distinct) >= 1)
    starts = np.flatnonzero(np.append(True, apart))
    merged = np.diff(starts, append=len(distinct)) > 1
    distinct = distinct[starts]
    distinct[merged] = [float(f"{value:.{steps.MOST_DIGITS}g}") for value in distinct[merged]]
    return distinct + 0.0, np.add.reduceat(counts, starts)


def describe_numbers(
    column: Column, values: np.ndarray, wanted: Any, infer: bool, min_count: int
) -> Column:
    """Completes `column` from its finite values. `wanted` is the user's kind for it, if any."""
    distinct, counts = _distinct(sample := sample_of(values))
    if len(sample) < len(values) and (len(distinct) <= FEW_VALUES or wanted == "category"):
        distinct, counts = _distinct(values)
    column.soft = wanted in (None, "bounded", "integer", "category", "date")
    if len(distinct) == 1 or wanted in ("category", "constant"):
        return category(column, distinct.tolist(), wanted)
    # A few values beside a single common one would be learned by heart.
    common = counts >= min_count
    small = is_whole(distinct) and np.abs(distinct).max() <= FEW_VALUES  # and so no one's own
    if (
        wanted in (None, "date")
        and infer
        and not small
        and common.sum() == 1
        and counts[~common].sum() < min_count
    ):
        return category(column, distinct[common].tolist(), None)
    strays = bounds.find_strays(values)
    usual = values[~np.isin(values, strays)] if len(strays) else values
    column.fence = bounds.find_fence(usual)
    if wanted == "continuous" or (wanted is None and not infer):
        column.fence, column.soft = bounds.find_fence(values), False
        return column
    whole, circular = is_whole(usual), periods.is_circular(wanted)
    dense = whole and distinct[-1] - distinct[0] < 4 * len(distinct) and len(distinct) > 2
    shared = counts.min() >= min_count or distinct.tolist() == [0, 1]
    if (
        wanted is None
        and len(distinct) <= min(FEW_VALUES, counts.sum() / 5)
        and shared
        and not dense
    ):
        column.fence = []
        return category(column, distinct.tolist(), None)
    if wanted == "integer" or ((wanted is None or circular) and whole and is_whole(values % 2**52)):
        column.kind = "integer"
    digits = FLOAT32_DIGITS if values.dtype == np.float32 else steps.MOST_DIGITS
    tame = ~np.isin(distinct, decimals(strays))
    column.step, column.origin = steps.find_step(distinct[tame], counts[tame], digits)
    column.step = max(column.step, 1.0 if column.kind == "integer" else 0.0)
    column.rounded = column.step > 0
    if circular:
        return periods.make_circular(
            column, values, periods.declared_period(column, values, wanted)
        )
    ends = np.sort(sample_of(usual))[[min(min_count, len(usual)) - 1, -min(min_count, len(usual))]]
    codes = [float(value) for value in decimals(strays) if (values == value).sum() >= min_count]
    if (
        column.kind == "integer"
        and column.step == 1
        and ends[0] < ends[1]
        and is_short(usual.min(), usual.max(), len(values))
    ):
        column.span, column.atoms = ends.astype(float).tolist(), codes
        bound_short_range(column, usual)
        if not codes:
            return column
        column.span = []
    _share(column, distinct[tame], counts[tame], min_count)
    column.atoms = sorted({*column.atoms, *codes})
    if wanted is None and (period := periods.shown_period(column, values)):
        return periods.make_circular(column, values, period)
    _bound(column, usual, wanted, min_count)
    name_bounded_kind(column)
    return column


def _share(column: Column, distinct: np.ndarray, counts: np.ndarray, min_count: int) -> None:
    """Its heaps and its atoms."""
    if not column.origin and not column.dates:
        column.heaps = steps.find_heaps(distinct, counts, column.step)
    grids = [column.step, *column.heaps]
    atoms = steps.find_atoms(distinct, counts, grids, column.origin, min_count)
    if column.heaps:  # values that people chose follow no smooth curve
        atoms |= counts >= max(HEAPED_SHARE * counts.sum(), CROWD, min_count)
    ends = np.isin(distinct, distinct[[0, -1]])
    major = atoms & (ends | (counts >= MAJOR_SHARE * counts.sum()))
    major &= ends | (counts > np.sort(np.append(counts * major, np.zeros(MOST_MAJOR)))[-MOST_MAJOR])
    # Rules can name only major atoms, and a column of codes may fix others.
    commonest = counts.max()
    if column.kind == "integer" and counts[atoms].sum() - commonest >= CODES_COVER * (
        counts.sum() - commonest
    ):
        major = atoms
    column.atoms, column.minor = distinct[major].tolist(), distinct[atoms & ~major].tolist()


def _bound(column: Column, values: np.ndarray, wanted: Any, min_count: int) -> None:
    if isinstance(wanted, list):
        column.low, column.high = (None if bound is None else float(bound) for bound in wanted)
        return
    if wanted == "positive":
        column.low = 0.0
        return
    values = np.concatenate([sample_of(values), [values.min(), values.max()]])
    ordinary = values[~np.isin(values, np.array(column.atoms + column.minor, values.dtype))].astype(
        float
    )
    if len(np.unique(ordinary)) < 2:
        ordinary = values.astype(float)
    if not column.dates:
        column.low, column.high = bounds.find_bounds(
            ordinary, column.atoms, column.kind == "integer", False
        )
    for side, name in ((-1, "low"), (1, "high")):
        end = bounds.find_end(side * ordinary, column.step, min_count)
        if end is None and wanted == "bounded" and getattr(column, name) is None:
            end = side * column.fence[side > 0]
        known = getattr(column, name)
        # A round bound from above stays, unless the values plainly end well before it.
        slack = (ordinary.max() - ordinary.min()) * bounds.SHARE_NEAR_AN_EDGE
        if end is not None and (known is None or side * known > end + slack):
            setattr(column, name, side * end + 0.0)
