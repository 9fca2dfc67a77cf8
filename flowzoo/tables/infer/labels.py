"""The levels of a column of labels, with the rare ones pooled."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from flowzoo.errors import FlowzooError
from flowzoo.tables.columns import POOL, Column
from flowzoo.tables.frames import folded, match, matcher

MOST_LEVELS = 1000


def label_counts(cells: pd.Series) -> dict[Any, int]:
    """How many rows have each label: truth values, numbers, or text in one spelling."""
    counts = cells.value_counts()
    counts = counts[counts > 0]
    if all(isinstance(level, bool | np.bool_) for level in counts.index):
        return {bool(level): count for level, count in counts.items()}
    numeric = all(isinstance(level, int | float | np.number) for level in counts.index)
    if numeric and not too_long(counts.index):
        return {float(str(level)) + 0.0: count for level, count in counts.items()}
    labels = _spellings([*map(str, counts.index)])
    places, totals = matcher(labels), dict.fromkeys(labels, 0)
    for label, count in counts.items():
        totals[labels[match(places, label) or 0]] += count
    return totals


def too_long(values: Any) -> bool:
    """Whether these are whole numbers of which a float64 would lose digits."""
    whole = pd.api.types.infer_dtype(values) == "integer"
    return whole and max(-int(values.min()), int(values.max())) > 2**53


def _spellings(labels: list[str]) -> list[str]:
    """One spelling of each label, from labels that come most frequent first.

    male, Male and MALE are one. Short codes and mixed case, as in Aa or AaBb, may mean something.
    """
    alike: dict[str, list[str]] = {}
    composed = {unicodedata.normalize("NFC", label): label for label in reversed(labels)}
    firsts = set(composed.values())
    for label in (label for label in dict.fromkeys(labels) if label in firsts):
        alike.setdefault(folded(label), []).append(label)
    kept = []
    for word, forms in alike.items():
        usual = {word, word.upper(), word.title(), word.capitalize()}
        typed = (len(word) > 2 or word == "no") and all(form.strip() in usual for form in forms)
        kept += forms[:1] if typed else forms
    return sorted(kept)


def pooled(counts: dict[Any, int], min_count: int) -> list[Any]:
    """The labels that enough rows share, and `POOL` for the others. Truth values all stay."""
    if not all(isinstance(label, str) for label in counts):
        return sorted(counts)
    shared = sorted((k for k in counts if counts[k] >= min_count), key=lambda k: -counts[k])
    kept = sorted(label for label in shared[: MOST_LEVELS - 1] if label != POOL)
    return kept if len(kept) == len(counts) else [*kept, POOL]


def category(column: Column, levels: list[Any], wanted: str | None) -> Column:
    most = 1 if wanted == "constant" else MOST_LEVELS
    if len(levels) > most:
        raise FlowzooError(
            f"Column '{column.name}' has {len(levels):,} different values, and a {wanted} can have "
            f"at most {most:,}. Choose another kind for it."
        )
    column.kind, column.levels = "category" if len(levels) > 1 else "constant", levels
    return column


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
