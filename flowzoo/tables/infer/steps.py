"""How a column's numbers were rounded, and which values many rows share."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MOST_DIGITS = 12  # beyond which a decimal is only a float's rounding noise
NEARLY_ALL = 0.995
LARGEST_SHARE = 0.05  # of the rows that one value counts for, so that it decides nothing alone
FEWEST_GAPS = 4  # or an odd step would be some row's own value
BEYOND_LUCK = 12  # nats
MOST_HEAPS, HEAPS_IN_RANGE = 3, 6
NEIGHBOURS, EXCESS, MOST_ATOMS = 8, 2.0, 256
ROUND_NUMBERS = sorted(m * 10**k for m in (1, 2, 2.5, 5) for k in range(13))


def tidy(value: float) -> float:
    """Without the noise that arithmetic leaves in its last digits."""
    return float(value) + 0.0 if value % 1 == 0 else float(f"{value:.{MOST_DIGITS + 2}g}")


def on_step(values: np.ndarray, step: float, origin: float = 0.0) -> np.ndarray:
    count = (values - origin) / step
    return np.abs(count - np.round(count)) <= 8 * np.finfo(float).eps * np.abs(values) / step


def _votes(counts: np.ndarray) -> np.ndarray:
    """The counts, cut so that no value decides alone. Either end may be a cap or a code."""
    votes = np.minimum(counts, np.sort(counts)[-min(3, len(counts))])
    if len(counts) > FEWEST_GAPS:  # or the values between the ends would be too few to decide
        votes[[0, -1]] = 1
    return votes


def find_step(distinct: np.ndarray, counts: np.ndarray, digits: int) -> tuple[float, float]:
    """The step and origin of the widest grid that holds nearly all values, or zeros."""
    votes, size = _votes(counts), np.abs(distinct).max()
    whole = on_step(distinct, 1)
    first = 0 if size >= 1 else -math.floor(math.log10(size))
    for decimals in range(first, max(first + 1, digits - math.floor(math.log10(size)))):
        held = on_step(distinct, 10.0**-decimals) if decimals else whole
        if votes[held].sum() >= NEARLY_ALL * votes.sum():
            break
    else:
        return 0.0, 0.0
    if size * 10.0**decimals >= 2**53:
        return 0.0, 0.0
    units, votes = np.round(distinct[held] * 10.0**decimals).astype(np.int64), votes[held]
    usual = units[votes.argmax()]
    gaps = np.diff(units)
    options = {int(n) for n in ROUND_NUMBERS if n % 1 == 0}
    options |= {int(np.gcd.reduce(gaps))} if len(gaps) >= FEWEST_GAPS else set()
    for multiple in sorted(options, reverse=True):
        # Values with a digit fewer are on the steps 2 and 5 anyway, and say nothing of them.
        telling = votes * (units % 10 != 0) if multiple < 10 and (units % 10).any() else votes
        on_it = (units - usual) % max(multiple, 1) == 0
        share = telling[on_it].sum() / telling.sum()
        if (
            multiple > 1
            and share >= NEARLY_ALL
            and (on_it.sum() - 1) * math.log(multiple) > BEYOND_LUCK / 2
        ):
            return tidy(multiple / 10**decimals), tidy(usual % multiple / 10**decimals)
    return float(f"1e{-decimals}"), 0.0


def _gain(observed: np.ndarray | float, expected: np.ndarray | float) -> np.ndarray:
    """How many nats better a count is explained by a rate of its own, if it is the larger."""
    observed = np.maximum(observed, expected)
    return observed * np.log(observed / expected) - (observed - expected)


def find_heaps(distinct: np.ndarray, counts: np.ndarray, step: float) -> list[float]:
    """Coarser steps, each a multiple of the last, that hold more values than chance would."""
    votes = np.minimum(counts, max(1, LARGEST_SHARE * counts.sum()))
    low, high = distinct[np.searchsorted(votes.cumsum(), np.array([0.02, 0.98]) * votes.sum())]
    unit = step or 10.0 ** math.floor(math.log10(high - low or 1) - MOST_DIGITS / 2)
    unit = 10.0 ** math.floor(math.log10(unit))
    steps = [step]
    while len(steps) <= MOST_HEAPS:
        fine = steps[-1]
        within = on_step(distinct, fine) if fine else np.ones(len(distinct), bool)
        within &= distinct != 0  # zero is on every step
        gains = {}
        for coarse in (tidy(unit * n) for n in ROUND_NUMBERS):
            nested = not fine or on_step(np.array(coarse), fine)
            if fine < coarse <= (high - low) / HEAPS_IN_RANGE and nested:
                held = within & on_step(distinct, coarse)
                # One heavy value is an atom, and makes no heap.
                shares = np.sort(votes[held])
                observed = np.minimum(shares, shares[-3]).sum() if len(shares) > 3 else 0
                expected = votes[within].sum() * (fine or unit * 1e-3) / coarse
                if observed > 1.5 * expected > 0:
                    gains[coarse] = float(_gain(observed, expected))
        if max(gains.values(), default=0) < 2 * BEYOND_LUCK:
            break
        steps.append(max(gains, key=gains.__getitem__))
    return steps[1:]


def _excess(distinct: np.ndarray, counts: np.ndarray, step: float) -> np.ndarray:
    """For values on one grid: by how many nats each is commoner than those around it suggest."""
    if len(distinct) < 3:
        return counts * float(BEYOND_LUCK)
    around = min(NEIGHBOURS, len(distinct) - 1)
    windows = sliding_window_view(np.pad(counts, around, "reflect"), 2 * around + 1)
    others = np.sort(np.delete(windows, around, 1), 1)
    usual = np.minimum(others, others[:, [len(others[0]) * 3 // 4]]).mean(1)
    gaps = sliding_window_view(np.pad(np.diff(distinct), around, "symmetric"), 2 * around)
    expected = usual * np.maximum(step / gaps.mean(1), 1e-6)
    if step:  # the top of a smooth peak is no atom
        adjacent = np.diff(distinct) < 1.5 * step
        below, above = counts[:-1] * adjacent, counts[1:] * adjacent
        beside = np.sqrt(np.append(above[0], below) * np.append(above, below[-1]))
        expected = np.maximum(expected, beside)
    return np.where(counts >= EXCESS * expected, _gain(counts, expected), 0)


def find_atoms(
    distinct: np.ndarray, counts: np.ndarray, steps: list[float], origin: float, min_count: int
) -> np.ndarray:
    """Which values far more rows share than the grid, with its heaps, explains."""
    grades = np.zeros(len(distinct), int)
    for step in steps:
        grades += on_step(distinct, step, origin) if step else 1
    gains = counts * float(BEYOND_LUCK)  # for a value on no step at all
    for grade, step in enumerate(steps, 1):
        gains[grades == grade] = _excess(distinct[grades == grade], counts[grades == grade], step)
    gains[(counts < max(min_count, 2)) | (gains < BEYOND_LUCK)] = 0
    return gains > np.sort(np.append(gains, np.zeros(MOST_ATOMS + 1)))[-MOST_ATOMS - 1]
