"""The codec for a table: its columns' kinds, and which are given, left out or weights."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from flowzoo.config.settings import DataSettings
from flowzoo.errors import FlowzooError, unknown
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import Layout
from flowzoo.tables.columns import Column, Kind
from flowzoo.tables.dates import DAY
from flowzoo.tables.files.cells import as_strings
from flowzoo.tables.frames import match_column, matcher, places_in
from flowzoo.tables.identifiers import Identifier
from flowzoo.tables.infer import format1
from flowzoo.tables.infer.copies import mark_copies
from flowzoo.tables.infer.kinds import How, LeftOut, check_kind, infer_column
from flowzoo.tables.infer.labels import order_levels
from flowzoo.tables.infer.rules import find_rules
from flowzoo.tables.rows import checked_values

MOST_COLUMNS, MOST_REASONS = 4096, 8
SAMPLE = 2000
VALIDATION = "The validation data"
CLOSELY = 2 * DAY  # within which one date follows another


def infer_codec(
    frame: pd.DataFrame,
    labels: list[Any] | None,
    val: pd.DataFrame | None,
    settings: DataSettings,
    how: How,
    version: int,
) -> tuple[SpreadCodec, dict[str, str]]:
    """The unfitted codec, and the reason for each column that it leaves out.

    `labels` are those of the user's DataFrame, if she gave one. Kinds come from the validation
    rows too, so that none of those falls outside its kind.
    """
    names = list(frame.columns)
    places_in(frame, names, how.source)  # refuses a name that stands twice
    if len(names) > MOST_COLUMNS:
        raise FlowzooError(f"A table can have {MOST_COLUMNS} columns, and this has {len(names)}.")
    given, targets, weight, kinds = _wishes(names, settings)
    left_out: dict[str, str] = {} if weight is None else {weight: LeftOut.WEIGHTS}
    if val is not None and all(match_column(matcher(names), name) is None for name in val):
        val = val.iloc[:, places_in(val, names, VALIDATION)].set_axis(names, axis=1)
    infer = infer_column if version > 1 else format1.infer_column
    layout, values = (
        Layout(
            [], weight=weight, width=len(names), missing=settings.missing if version > 1 else None
        ),
        {},
    )
    for name, label in zip(names, labels or names, strict=True):
        if name == weight:
            continue
        cells, wanted = frame[name], kinds.get(name)
        found = infer(name, cells, wanted, how)
        named = name in given | targets
        if named and not isinstance(found, Column) and cells.dtype.kind in "iuf":
            found = infer(name, cells, wanted := "continuous", how)  # it was swept in steps
        if val is not None and isinstance(found, Column):
            more = val.iloc[:, places_in(val, [name], VALIDATION)[0]]
            checked_values(cells, found, how.source)  # so that an error names the right file
            checked_values(more, found, VALIDATION)
            cells = pd.concat([cells, as_strings(more) if _is_text(found) else more])
            found = infer(name, cells, "category" if found.labelled else wanted, how)
        if named and not isinstance(found, Column):
            why = "an identifier" if isinstance(found, Identifier) else found
            raise FlowzooError(
                f"The {'given' if name in given else 'target'} column '{name}' would be left out: "
                f"{why}. "
                f"Set its kind, as in data.kinds.{name}=category."
            )
        if isinstance(found, LeftOut):
            left_out[name] = found
            continue
        if version > 1 and isinstance(label, int | float | np.number):
            found.label = np.array(label).item()
        if isinstance(found, Identifier):
            found.place = len(layout.columns) + len(layout.identifiers)
            layout.identifiers.append(found)
            continue
        if version > 1:
            found.dtype = _dtype(found, frame[name], labels is not None)
            _keep_within_type(found)
        is_given = name not in targets if targets else name in given
        layout.columns.append(_as_given(found, wanted) if is_given else found)
        values[name] = checked_values(cells, layout.columns[-1], how.source)
    if layout.columns:
        _relate(layout.columns, values, how.infer, set(kinds), version)
    if version > 1:
        _end_cycles(layout.columns, values)
        layout.rules = find_rules(layout.columns, values, how.min_count) if how.infer else []
    if all(c.given or (c.kind == "constant" and not c.missing) for c in layout.columns):
        whys = left_out | {identifier.name: "an identifier" for identifier in layout.identifiers}
        reasons = "".join(f" '{name}': {why}." for name, why in list(whys.items())[:MOST_REASONS])
        raise FlowzooError(f"{how.source}: no column that varies is left to model.{reasons}")
    return SpreadCodec(layout), left_out


def _as_given(column: Column, wanted: Any) -> Column:
    """It needs no bounds or atoms, since it has no density."""
    kind: Kind = "category" if column.levels else "date" if column.dates else "continuous"
    given = Column(column.name, kind, True, column.missing, levels=column.levels)
    given.soft, given.dates, given.label = column.pooled, column.dates, column.label
    given.dtype, given.period = column.dtype, column.period if wanted else []
    return given


def _keep_within_type(column: Column) -> None:
    plain = not (column.dates or column.period)
    if column.fence and plain and column.dtype.lower().startswith(("int", "uint")):
        limits = np.iinfo(column.dtype.lower())
        column.fence = [
            float(max(column.fence[0], limits.min)),
            float(min(column.fence[1], limits.max)),
        ]


def _dtype(column: Column, cells: pd.Series, in_frame: bool) -> str:
    """The type of its samples: the DataFrame's own, or what pandas would read from a file."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "ordered" if cells.dtype.ordered else "category"
    if column.dates and cells.dtype.kind == "O":
        held = pd.api.types.infer_dtype(cells)
        return {"date": "date", "datetime": "datetime64[us]"}.get(held, "")
    if cells.dtype.kind == "M" or (in_frame and cells.dtype.kind != "O"):
        return str(cells.dtype).removesuffix("[pyarrow]").replace("double", "float64")
    if not in_frame and (column.whole or (column.dates and cells.dtype.kind in "iuf")):
        return "Int64" if column.dates and column.missing else "int64"
    return ""


def _end_cycles(columns: list[Column], values: dict[str, np.ndarray]) -> None:
    """A time that closely follows another takes its hour from that, and not from a cycle."""
    times = [c for c in columns if c.dates and not c.dates["months"] and not c.given]
    for earlier, later in combinations(times, 2):
        gaps = pd.Series(values[later.name] - values[earlier.name])
        if later.step < DAY and (gaps - gaps.median()).abs().median() < CLOSELY:
            later.cycles = False


def _is_text(column: Column) -> bool:
    return bool(column.levels) and isinstance(column.levels[0], str)


def _wishes(
    names: list[str], settings: DataSettings
) -> tuple[set[str], set[str], str | None, dict[str, Any]]:
    """The given columns, the targets, the weights' column and the kinds, by the table's names."""
    places = matcher(names)

    def named(wanted: str) -> str:
        if (place := match_column(places, wanted)) is None:
            raise unknown("column", wanted, names)
        return names[place]

    given, dropped = {*map(named, settings.given)}, {*map(named, settings.drop)}
    targets = {*map(named, settings.target)}
    if given and targets:
        raise FlowzooError("A target is given all the other columns. Use --target or --given.")
    weight = None if settings.weight is None else named(settings.weight)
    kinds = {named(name): kind for name, kind in settings.kinds.items()}
    weights = set() if weight is None else {weight}
    if twice := ((given | targets) & (dropped | weights)) | (weights & dropped):
        raise FlowzooError(
            f"Column '{min(twice)}' can be only one of given, target, dropped and weight."
        )
    for name, kind in kinds.items():
        check_kind(name, kind)
    return given, targets, weight, kinds | dict.fromkeys(dropped, "ignore")


def _relate(
    columns: list[Column], values: dict[str, np.ndarray], infer: bool, fixed: set[str], version: int
) -> None:
    """What shows only between columns: the order of a category's levels, and copies."""
    count = len(values[columns[0].name])
    chosen = np.random.default_rng(0).choice(
        count, min(count, max(SAMPLE, 2 * len(columns))), False
    )
    sample = np.stack([values[column.name][chosen] for column in columns], 1).astype(float)
    others = [i for i, column in enumerate(columns) if not column.labelled]
    ranks = pd.DataFrame(sample[:, others]).rank(pct=True)
    placed = np.nan_to_num((ranks - ranks.mean()).to_numpy())
    for i, column in enumerate(columns):
        if column.labelled and not column.given:
            if len(column.levels) > 2 and placed.shape[1] and column.dtype != "ordered":
                before = column.levels
                order_levels(column, sample[:, i], placed)
                places = np.array([*map(column.levels.index, before), np.nan])
                codes = np.nan_to_num(values[column.name], nan=-1).astype(int)
                values[column.name] = places[codes]
                sample[:, i] = values[column.name][chosen]
            rank = pd.Series(sample[:, i]).rank(pct=True)
            placed = np.column_stack([placed, (rank - rank.mean()).fillna(0)])
    if infer:
        before = list(columns)
        mark_copies(columns, sample, values, "blur" if version > 1 else "step")
        columns[:] = [
            old if old.name in fixed else new for old, new in zip(before, columns, strict=True)
        ]
