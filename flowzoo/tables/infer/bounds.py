"""What a numeric column's values show: shared values, rounding and bounds."""

import math

import numpy as np

MOST_ATOMS = 8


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


def find_strays(values: np.ndarray) -> np.ndarray:
    """The few values, such as a code for "no reading", that lie absurdly far from all others.

    Left among the ordinary values, one of them would set the column's scale.
    """
    sample = values[:: len(values) // 100_000 + 1]
    centre = np.median(sample)
    distance = np.abs(sample - centre)
    spread = np.median(distance[distance > 0]) if distance.any() else math.inf
    if max(values.max() - centre, centre - values.min()) < 1000 * spread:
        return values[:0]
    far = np.abs(values - centre) > 1000 * spread
    strays, limit = np.unique(values[far]), np.abs(values[~far] - centre).max()
    strays = strays[np.argsort(np.abs(strays - centre))]
    distances = np.append(limit, np.abs(strays - centre))
    jumps = np.flatnonzero(distances[1:] / 100 > distances[:-1])
    jumps = jumps[jumps >= len(strays) - MOST_ATOMS]
    return strays[jumps[0] :] if len(jumps) else values[:0]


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


def _skew(values: np.ndarray) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() or 1)) ** 3))


def _is_edge(distance: np.ndarray) -> bool:
    """Whether values at these distances from a round number would stay on their side of it.

    A bell-shaped column a few σ from zero may have stayed positive by luck. It counts only if it
    is so far away that no row will cross, or if its shape shows the edge.
    """
    distance = np.sort(distance.astype(float))
    mean, spread, count = distance.mean(), distance.std(), len(distance)
    if distance[0] < 0 or not 0 < spread < math.inf:
        return False
    would_cross = math.erfc(mean / spread / math.sqrt(2)) / 2
    tail = distance[min(9, count - 1)] - distance[0]
    shows = count * would_cross >= 4 or _skew(distance) > 3 * math.sqrt(6 / count)
    return bool(shows or would_cross < 1e-5 or distance[0] > 3 * tail)


def find_bounds(
    values: np.ndarray, atoms: list[float], whole: bool, both: bool
) -> tuple[float | None, float | None]:
    """The bounds of the ordinary values: a cap, zero, or the end of a common range.

    With `both`, a side that shows none gets one just beyond the values.
    """
    least, most = float(values.min()), float(values.max())
    sample = values[:: len(values) // 100_000 + 1]
    reach = (most - least) / 10
    low = max((atom for atom in atoms if least - reach <= atom < least), default=None)
    high = min((atom for atom in atoms if most < atom <= most + reach), default=None)
    if low is None and least >= 0 and (whole or 0 in atoms or _is_edge(sample)):
        low = 0.0
    # A long right tail that happens to end below one is no share.
    if (
        high is None
        and least >= 0
        and 0.5 < most <= 1
        and _skew(sample) < 1
        and _is_edge(1 - sample)
    ):
        high = 1.0
    for end in (1.0, 90.0, 100.0, 180.0, 360.0):
        # Reaching so close to a round number, with many rows near it, is hardly luck.
        near = 0.98 * end <= most <= end and (sample > 0.9 * end).sum() >= 8
        near = near and _is_edge(end - sample)
        if high is None and near and (least >= 0 or -end <= least <= -0.98 * end):
            low, high = low if least >= 0 else -end, end
    margin = (most - least) / len(values)
    if both:
        low, high = least - margin if low is None else low, most + margin if high is None else high
    return low, high
