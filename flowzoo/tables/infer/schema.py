"""The codec for a table: its columns' kinds, and which are given, left out or weights."""

from typing import Any

import numpy as np
import pandas as pd

from flowzoo.config.settings import DataSettings
from flowzoo.errors import FlowzooError, unknown
from flowzoo.tables.codecs.table import TableCodec
from flowzoo.tables.columns import Column, Kind
from flowzoo.tables.files.cells import as_strings
from flowzoo.tables.frames import match, matcher, places_in
from flowzoo.tables.infer.copies import mark_copies
from flowzoo.tables.infer.kinds import LeftOut, check_kind, infer_column, order_levels
from flowzoo.tables.rows import checked_values

MOST_COLUMNS = 4096
SAMPLE = 2000
VALIDATION = "The validation data"


def infer_codec(
    frame: pd.DataFrame, val: pd.DataFrame | None, settings: DataSettings, infer: bool, source: str
) -> tuple[TableCodec, dict[str, str]]:
    """The unfitted codec, and the reason for each column that it leaves out.

    Kinds come from the validation rows too, so that none of those falls outside its kind.
    """
    names = list(frame.columns)
    places_in(frame, names, source)  # refuses a name that stands twice
    if len(names) > MOST_COLUMNS:
        raise FlowzooError(f"A table can have {MOST_COLUMNS} columns, and this has {len(names)}.")
    given, weight, kinds = _wishes(names, settings)
    left_out: dict[str, str] = {} if weight is None else {weight: LeftOut.WEIGHTS}
    if val is not None and not any(match(matcher(names), name) is not None for name in val):
        val = val.iloc[:, places_in(val, names, VALIDATION)].set_axis(names, axis=1)
    columns, values = [], {}
    for name in (name for name in names if name != weight):
        cells, wanted = frame[name], kinds.get(name)
        found = infer_column(name, cells, wanted, infer, source)
        if name in given and found is LeftOut.IDENTIFIER:  # a variable that was swept in steps
            found = infer_column(name, cells, wanted := "continuous", infer, source)
        if val is not None and isinstance(found, Column):
            more = val.iloc[:, places_in(val, [name], VALIDATION)[0]]
            checked_values(cells, found, source)  # so that an error names the right file and row
            checked_values(more, found, VALIDATION)
            cells = pd.concat([cells, as_strings(more) if _is_text(found) else more])
            found = infer_column(
                name, cells, "category" if found.labelled else wanted, infer, source
            )
        if isinstance(found, LeftOut) and name in given:
            raise FlowzooError(
                f"The given column '{name}' would be left out: {found}. "
                f"Set its kind, as in data.kinds.{name}=category."
            )
        if isinstance(found, LeftOut):
            left_out[name] = found
            continue
        if name in given:  # it needs no bounds or atoms, since it has no density
            kind: Kind = "category" if found.levels else "continuous"
            found = Column(name, kind, given=True, missing=found.missing, levels=found.levels)
        columns.append(found)
        values[name] = checked_values(cells, found, source)
    if columns:
        _relate(columns, values, infer, set(kinds))
    codec = TableCodec(columns, weight=weight, width=len(names))
    if not codec.shape[0]:
        reasons = "".join(f" '{name}': {why}." for name, why in list(left_out.items())[:8])
        raise FlowzooError(f"{source}: no column that varies is left to model.{reasons}")
    return codec, left_out


def _is_text(column: Column) -> bool:
    return bool(column.levels) and isinstance(column.levels[0], str)


def _wishes(
    names: list[str], settings: DataSettings
) -> tuple[set[str], str | None, dict[str, Any]]:
    """The given columns, the weights' column and the kinds, by the names that the table has."""
    places = matcher(names)

    def named(wanted: str) -> str:
        if (place := match(places, wanted)) is None:
            raise unknown("column", wanted, names)
        return names[place]

    given, dropped = {*map(named, settings.given)}, {*map(named, settings.drop)}
    weight = None if settings.weight is None else named(settings.weight)
    kinds = {named(name): kind for name, kind in settings.kinds.items()}
    weights = set() if weight is None else {weight}
    if twice := (given & dropped) | (weights & (given | dropped)):
        raise FlowzooError(f"Column '{min(twice)}' can be only one of given, dropped and weight.")
    for name, kind in kinds.items():
        check_kind(name, kind)
    return given, weight, kinds | dict.fromkeys(dropped, "ignore")


def _relate(
    columns: list[Column], values: dict[str, np.ndarray], infer: bool, fixed: set[str]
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
            if len(column.levels) > 2 and placed.shape[1]:
                before = column.levels
                order_levels(column, sample[:, i], placed)
                places = np.array([*map(column.levels.index, before), np.nan])
                sample[:, i] = places[np.nan_to_num(sample[:, i], nan=-1).astype(int)]
            rank = pd.Series(sample[:, i]).rank(pct=True)
            placed = np.column_stack([placed, (rank - rank.mean()).fillna(0)])
    if infer:
        before = list(columns)
        mark_copies(columns, sample, values)
        columns[:] = [
            old if old.name in fixed else new for old, new in zip(before, columns, strict=True)
        ]
