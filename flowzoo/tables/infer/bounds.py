"""What a numeric column's values show: stray values, bounds, and a fence for samples."""

import math

import numpy as np

LOOKED_AT = 100_000
MOST_STRAYS, STRAY_SPREADS, STRAY_JUMP = 8, 1000, 100
COMMON_ENDS = (1.0, 90.0, 100.0, 180.0, 360.0)
ANGLES = (math.pi / 2, math.pi, 2 * math.pi)
FEWEST_NEAR_AN_EDGE, SHARE_NEAR_AN_EDGE, THINNING, SPACINGS_TO_AN_EDGE = 30, 0.03, 1.6, 7
NEAR_IN_ALL, FEWEST_UNIFORM, UNIFORM_DISTANCE, UNIFORM_KURTOSIS = 10, 80, 1.5, 2.1
FENCE_MARGIN, FENCE_ROUNDING = 0.7, 0.2  # of the data's range


def find_strays(values: np.ndarray) -> np.ndarray:
    """The few values, such as a code for "no reading", that lie absurdly far from all others.

    Left among the ordinary values, one of them would set the column's scale.
    """
    sample = values[:: len(values) // LOOKED_AT + 1]
    centre = np.median(sample)
    distance = np.abs(sample - centre)
    spread = np.median(distance[distance > 0]) if distance.any() else math.inf
    if max(values.max() - centre, centre - values.min()) < STRAY_SPREADS * spread:
        return values[:0]
    far = np.abs(values - centre) > STRAY_SPREADS * spread
    strays, limit = np.unique(values[far]), np.abs(values[~far] - centre).max()
    strays = strays[np.argsort(np.abs(strays - centre))]
    distances = np.append(limit, np.abs(strays - centre))
    jumps = np.flatnonzero(distances[1:] / STRAY_JUMP > distances[:-1])
    jumps = jumps[jumps >= len(strays) - MOST_STRAYS]
    return strays[jumps[0] :] if len(jumps) else values[:0]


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
    sample = values[:: len(values) // LOOKED_AT + 1]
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
    for end in COMMON_ENDS:
        # Reaching so close to a round number, with many rows near it, is hardly luck.
        near = 0.98 * end <= most <= end and (sample > 0.9 * end).sum() >= 8
        near = near and _is_edge(end - sample)
        if high is None and near and (least >= 0 or -end <= least <= -0.98 * end):
            low, high = low if least >= 0 else -end, end
    margin = (most - least) / len(values)
    if both:
        low, high = least - margin if low is None else low, most + margin if high is None else high
    return low, high


def _roundest(low: float, high: float) -> float:
    """The number in [low, high] with the fewest digits, or an angle if there is one."""
    for angle in (sign * angle for angle in ANGLES for sign in (1, -1)):
        if low <= angle <= high and high - low < abs(angle) / 20:
            return angle
    exponent = math.ceil(math.log10(max(abs(low), abs(high))))
    while (candidate := float(f"{math.ceil(low / 10.0**exponent)}e{exponent}")) > high:
        exponent -= 1
    return candidate + 0.0


def _is_uniform(values: np.ndarray) -> bool:
    """By Kolmogorov's distance, and by tails too short for a bell's."""
    if len(values) < FEWEST_UNIFORM or not np.ptp(values):
        return False
    shares = (np.sort(values) - values.min()) / np.ptp(values)
    distance = np.abs(shares - np.linspace(0, 1, len(values))).max() * math.sqrt(len(values))
    kurtosis = np.mean(((shares - shares.mean()) / shares.std()) ** 4)
    return bool(distance < UNIFORM_DISTANCE and kurtosis < UNIFORM_KURTOSIS)


def find_end(values: np.ndarray, step: float, min_count: int) -> float | None:
    """Where the values end at the top, if they do so without thinning out.

    In a tail the last few values lie much further apart than the few before them.
    """
    near = max(FEWEST_NEAR_AN_EDGE, int(SHARE_NEAR_AN_EDGE * len(values)))
    if len(values) < NEAR_IN_ALL * near:  # too few to see a tail, so all must be uniform
        near = len(values) // 3 if _is_uniform(values) else 0
    if not near:
        return None
    spread = values + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(values))
    inner, outer, last = np.partition(spread, [-2 * near - 1, -near - 1, -1])[
        [-2 * near - 1, -near - 1, -1]
    ]
    if not 0 < last - outer < THINNING * (outer - inner):
        return None
    most, reach = float(values.max()), SPACINGS_TO_AN_EDGE * float(last - outer) / near
    if reach < step and (values == most).sum() >= min_count:
        return most
    # Never the last value itself, which may be one row's own.
    return _roundest(most + max(step, reach / 1000) / 2, most + max(reach, 2 * step))


def find_fence(values: np.ndarray) -> list[float]:
    """Round numbers well outside the values, but less than their range away."""
    low, high = float(values.min()), float(values.max())
    width = high - low or abs(high) or 1.0
    near, far = FENCE_MARGIN * width, (FENCE_MARGIN + FENCE_ROUNDING) * width
    return [-_roundest(near - low, far - low) + 0.0, _roundest(high + near, high + far)]
