"""A circular column's period, and where to cut its circle open."""

import math
from typing import Any

import numpy as np

from flowzoo.errors import FlowzooError
from flowzoo.tables.columns import Column
from flowzoo.tables.infer import bounds

Period = tuple[float, float]

ANGLES = ((-math.pi, math.pi), (0, math.tau), (-180, 180), (0, 360))
# From the shortest on: a share of a turn, an axis, radians, hours and degrees.
USUAL = ((0, 1), (0, math.pi), *ANGLES[:2], (0, 24), (0, 180), *ANGLES[2:])
COUNTS = (7, 12, 24, 52, 53, 60, 365, 366)  # of weekdays, months, hours, weeks, minutes and days
NEAR, FEWEST_NEAR, MOST_UNEVEN = 0.05, 10, 2  # the share of a period on each side of its seam
ROUNDING = 1e-6  # of a period: float32's π is beyond π
DIGITS = 6  # of a number of steps, beyond which it is rounding error
CUTS, SHARPNESS, EMPTIER = 24, 8, 0.5
OVERLAP = 0.1  # of a period, on each side of the cut


def is_circular(kind: Any) -> bool:
    return kind == "circular" or isinstance(kind, dict)


def _holds(period: Period, values: np.ndarray, step: float) -> bool:
    slack = max(step / 2, ROUNDING * (period[1] - period[0]))
    return bool(period[0] - slack <= values.min() and values.max() <= period[1] + slack)


def _near_ends(period: Period, values: np.ndarray) -> list[int]:
    near = NEAR * (period[1] - period[0])
    return sorted([int((values < period[0] + near).sum()), int((values > period[1] - near).sum())])


def shown_period(column: Column, values: np.ndarray) -> Period | None:
    """Radians or degrees, if the values run up to both ends of them, about as densely at each."""
    if column.kind == "integer" or column.atoms or column.minor or column.heaps:
        return None
    for period in ANGLES:
        fewer, more = _near_ends(period, values)
        even = fewer >= FEWEST_NEAR and more <= MOST_UNEVEN * fewer + FEWEST_NEAR
        if even and _holds(period, values, column.step):
            gap = period[1] - period[0] - np.ptp(values) - 2 * column.step
            spacing = NEAR * (period[1] - period[0]) / fewer
            return period if gap < 2 * bounds.SPACINGS_TO_AN_EDGE * spacing else None
    return None


def declared_period(column: Column, values: np.ndarray, wanted: Any) -> Period:
    """The user's, or else the shortest usual one that holds the values."""
    if isinstance(wanted, dict):
        return tuple(wanted["circular"])
    least, most = float(values.min()), float(values.max())
    whole = column.kind == "integer"
    if whole and least in (0, 1) and most - least + 1 in COUNTS:
        return least, most + 1
    for start, end in USUAL:
        if not _holds((start, end), values, column.step) or (whole and (end - start) % 1):
            continue
        # Values that end abruptly, short of the seam, go round some other circle.
        fills = _near_ends((start, end), values)[0] > 0
        if fills or all(bounds.find_end(s * values, column.step, 1) is None for s in (1, -1)):
            return start, end
    raise FlowzooError(
        f"The period of the circular column '{column.name}' does not show in its values, which run "
        f"from {least:.4g} to {most:.4g}. Give it, as in "
        f"'data.kinds.{column.name}={{circular: [0, 360]}}'."
    )


def make_circular(column: Column, values: np.ndarray, period: Period) -> Column:
    """Give `column`, whose kind and step are known, its period and the stretch it unrolls onto."""
    start, end = map(float, period)
    step, reach = column.step, OVERLAP * (end - start)
    cut = _emptiest(values, start, end - start)
    if step:  # a turn must be a whole number of steps, which 2π is of none
        first, last = (round((side - column.origin) / step, DIGITS) for side in (start, end))
        count = last - first
        if not round(count, DIGITS).is_integer():
            count = math.floor(last) - math.ceil(first) + 1
        start = column.origin + math.ceil(first) * step
        end, cut = start + round(count) * step, start + round((cut - start) / step) * step
        reach = math.ceil(reach / step) * step
    column.period, column.low, column.high = (
        [start, end],
        cut - reach,
        cut + end - start + reach - step,
    )
    column.kind = "integer" if column.kind == "integer" else "bounded"
    column.fence, column.soft = [column.low, column.high], False
    return column


def _emptiest(values: np.ndarray, start: float, period: float) -> float:
    """The place with the fewest values around it, or the seam if it has not many more."""
    counts = np.histogram((values.astype(float) - start) / period % 1, CUTS, (0, 1))[0]
    angles = (np.arange(CUTS) + 0.5 - np.arange(CUTS)[:, None]) * math.tau / CUTS
    crowds = np.exp(SHARPNESS * np.cos(angles)) @ counts
    return start + period * int(crowds.argmin()) / CUTS * bool(crowds.min() < EMPTIER * crowds[0])
