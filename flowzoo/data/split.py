"""Holding out validation rows, for tables and images alike."""

import numpy as np

from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError

FEWEST_ROWS = 10
USUAL_SHARE, LARGEST_SHARE = 0.1, 0.2
FEWEST_HELD, MOST_HELD = 100, 100_000
MOST_COMPARED = 1_000_000  # rows among which repeats are looked for
# Beyond these, repeats are just what discrete data do.
MOST_REPEATS, LARGEST_REPEATED_SHARE, FEWEST_DISTINCT = 10, 1 / 500, 50


def held_out_count(count: int, fraction: float | str) -> int:
    """A tenth by default; up to a fifth of a small table, and no more than 100,000 rows."""
    if count < FEWEST_ROWS:
        raise FlowzooError(f"Training needs at least {FEWEST_ROWS} rows, and there are {count}.")
    if isinstance(fraction, str):
        fraction = min(max(USUAL_SHARE, FEWEST_HELD / count), LARGEST_SHARE, MOST_HELD / count)
    return min(max(2, round(count * fraction)), count - 2)


def shuffled(count: int, seed: int, keys: np.ndarray | None) -> np.ndarray:
    """A random order of `count` rows, in which those with equal `keys` stay together.

    Otherwise validation would reward a model for learning them by heart.
    """
    import pandas as pd

    random = np.random.default_rng(seed)
    if keys is not None:
        groups, distinct = pd.factorize(keys)
        most = max(MOST_REPEATS, count * LARGEST_REPEATED_SHARE)
        if len(distinct) >= FEWEST_DISTINCT and np.bincount(groups).max() <= most:
            return np.argsort(random.permutation(len(distinct))[groups], kind="stable")
    return random.permutation(count)


def repeat_keys(rows: Rows) -> np.ndarray | None:
    """A key for each row, for `shuffled`; or None if no row is repeated."""
    if len(rows) > MOST_COMPARED:
        return None
    values = rows.values.contiguous().numpy()
    keys = np.fromiter((hash(row.tobytes()) for row in values), np.int64, len(rows))
    return keys if len(np.unique(keys)) < len(keys) else None


def split(rows: Rows, fraction: float | str) -> tuple[Rows, Rows]:
    """The training and the validation rows, from rows that are `shuffled`."""
    held = held_out_count(len(rows), fraction)
    return rows[held:], rows[:held]
