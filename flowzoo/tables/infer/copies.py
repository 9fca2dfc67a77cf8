"""Finding the columns that others determine, whose density would be infinite."""

import math

import numpy as np
import torch

from flowzoo.tables.codecs.cells import Cells
from flowzoo.tables.columns import Column

EXACT = 1e-6
TOLERANCE, BLUR = 1e-4, 0.02  # of the column's spread


def mark_copies(
    columns: list[Column], sample: np.ndarray, values: dict[str, np.ndarray], blur: str
) -> None:
    """Make a copy of each column that is a linear function of others in every row.

    `sample` holds some rows of `columns`, and `values` each whole column. Where a relation cannot
    be a copy (it involves a given column, their empty cells differ, or samples could break a
    bound), the column is blurred, by the field that `blur` names.
    """
    order = sorted(range(len(columns)), key=lambda i: not columns[i].given)
    free = [i for i in order if not columns[i].labelled and columns[i].kind != "constant"]
    complete = sample[np.isfinite(sample[:, free]).all(1)]
    rows = complete if len(complete) > len(free) + 10 else sample
    if len(rows) <= len(free) + 5 or len(free) < 2:
        return
    filled = np.ma.masked_invalid(rows)
    mean = filled.mean(0).filled(0)
    centred = (filled - mean).filled(0)
    size = np.linalg.norm(centred, axis=0)
    free = [i for i in free if size[i] > 0]
    while len(free) > 1:
        triangle = np.asarray(np.linalg.qr(centred[:, free] / size[free], "r"))
        dependent = np.flatnonzero(np.abs(triangle.diagonal()) < EXACT)
        if not len(dependent):
            return
        last = dependent[0]
        weights = np.linalg.solve(triangle[:last, :last], triangle[:last, last])
        relation = {
            free[j]: w / size[free[j]] for j, w in enumerate(weights) if abs(w) > 10 * EXACT
        }
        relation[free[last]] = -1 / size[free[last]]
        target = _target(relation, columns, free[last])
        free.remove(target)
        terms = {i: -weight / relation[target] for i, weight in relation.items() if i != target}
        offset = mean[target] - sum(weight * mean[i] for i, weight in terms.items())
        distance = np.abs(rows[:, target] - np.nanmedian(rows[:, target]))
        spread = float(np.median(distance[distance > 0]))
        offset = 0.0 if abs(offset) < 1e-9 * (spread + abs(mean[target])) else offset
        column, sources = columns[target], [(columns[i], weight) for i, weight in terms.items()]
        whole = all(abs(v - round(v)) < 1e-9 for v in (offset, *terms.values()))
        whole = whole and all(columns[i].whole for i in relation)
        copy = Column(
            column.name,
            "copy",
            missing=column.missing,
            step=float(whole),
            terms={source.name: float(f"{weight:.14g}") for source, weight in sources},
            offset=float(f"{offset:.14g}"),
            tolerance=float(f"{min(TOLERANCE * spread, 0.25 if whole else math.inf):.2g}"),
        )
        copy.dates, copy.label, copy.dtype = column.dates, column.label, column.dtype
        if _on_the_same_steps(column, sources, offset):  # which takes off the noise of adding
            copy.rounded, copy.step = True, copy.step or column.step
        safe = len(terms) == 1 or _stays_within(column, sources, offset, rows[:, target])
        if safe and not any(columns[i].given for i in relation) and _holds(copy, values):
            columns[target] = copy
        elif not column.counted:
            setattr(column, blur, max(column.step, float(f"{BLUR * spread:.2g}")))


def _on_the_same_steps(column: Column, sources: list[tuple[Column, float]], offset: float) -> bool:
    if not all(each.rounded for each in (column, *(source for source, _ in sources))):
        return False
    parts = [offset, *(weight * v for s, weight in sources for v in (s.step, s.origin))]
    return all(abs(part / column.step - round(part / column.step)) < EXACT for part in parts)


def _range(column: Column) -> tuple[float, float]:
    if values := column.levels or column.period:
        return min(values), max(values)
    low = -math.inf if column.low is None else column.low
    high = math.inf if column.high is None else column.high
    return min([low, *column.atoms]), max([high, *column.atoms])


def _stays_within(
    column: Column, sources: list[tuple[Column, float]], offset: float, seen: np.ndarray
) -> bool:
    """Whether samples of the sources would keep their sum inside the column's bounds."""
    ends = [sorted(weight * end for end in _range(source)) for source, weight in sources]
    least, most = (offset + sum(side) for side in zip(*ends, strict=True))
    (low, high), margin = _range(column), 3 * np.nanstd(seen)
    above = least >= low - 1e-9 or np.nanmin(seen) - margin > low
    return bool(above and (most <= high + 1e-9 or np.nanmax(seen) + margin < high))


def _target(relation: dict[int, float], columns: list[Column], last: int) -> int:
    """The column to derive: a sum rather than one of its parts, and otherwise the last."""
    sources = {name for column in columns for name in column.terms}
    for i, weight in relation.items():
        alone = all(weight * other < 0 for j, other in relation.items() if j != i)
        if alone and len(relation) > 2 and not columns[i].given and columns[i].name not in sources:
            return i
    return last


def _holds(copy: Column, values: dict[str, np.ndarray]) -> bool:
    names = [*copy.terms, copy.name]
    cells = Cells([*map(Column, copy.terms), copy])
    for start in range(0, len(values[copy.name]), 1 << 18):
        rows = torch.from_numpy(np.stack([values[n][start : start + (1 << 18)] for n in names], 1))
        found, empty = cells.sort(rows), rows.isnan()
        if found.outside.any() or not torch.equal(empty[:, -1], empty[:, :-1].any(1)):
            return False
    return True
