"""The codec for a table: its columns' kinds, and which are given, left out or weights."""

from collections import Counter

import numpy as np
import pandas as pd

from flowzoo.config.settings import DataSettings
from flowzoo.data.copies import mark_copies
from flowzoo.data.encoding import checked_values
from flowzoo.data.kinds import check_kind, infer_column, order_levels
from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.codecs import Column, TableCodec
from flowzoo.flow.codecs.frames import match, matcher, places_in

MOST_COLUMNS = 4096
SAMPLE = 2000


def infer_codec(
    frame: pd.DataFrame, val: pd.DataFrame | None, settings: DataSettings, infer: bool, source: str
) -> tuple[TableCodec, dict[str, str]]:
    """The unfitted codec, and the reason for each column that it leaves out.

    Kinds come from the validation rows too, so that none of those falls outside its kind.
    """
    names = list(frame.columns)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise FlowzooError(f"{source}: two columns are named '{name}'. Rename one.")
    if len(names) > MOST_COLUMNS:
        raise FlowzooError(f"A table can have {MOST_COLUMNS} columns, and this has {len(names)}.")

    def named(wanted: str) -> str:
        if (place := match(matcher(names), wanted)) is None:
            raise unknown("column", wanted, names)
        return names[place]

    given, dropped = [*map(named, settings.given)], [*map(named, settings.drop)]
    weight = None if settings.weight is None else named(settings.weight)
    kinds = {named(name): kind for name, kind in settings.kinds.items()}
    for name, count in Counter([*set(given), *set(dropped), weight]).most_common(1):
        if count > 1:
            raise FlowzooError(f"Column '{name}' can be only one of given, dropped and the weight.")
    for name, kind in kinds.items():
        check_kind(name, kind)

    left_out = {
        name: "as asked" if name in dropped else "the rows' weights"
        for name in names
        if name in (*dropped, weight)
    }
    columns, values = [], {}
    for name in (name for name in names if name not in left_out):
        cells = frame[name]
        found = infer_column(name, cells, kinds.get(name), infer, source)
        if val is not None and isinstance(found, Column):
            alike = (
                len(val.columns) == len(names) and match(matcher(list(val.columns)), name) is None
            )
            more = val.iloc[
                :,
                places_in(val, names if alike else [name], "The validation data")[
                    names.index(name) if alike else 0
                ],
            ]
            checked_values(cells, found, source)
            checked_values(more, found, "The validation data")
            cells = pd.concat([cells, more], ignore_index=True)
            found = infer_column(
                name,
                cells,
                kinds.get(name) or ("category" if found.labelled else None),
                infer,
                source,
            )
        if isinstance(found, str) and name in given:
            raise FlowzooError(
                f"The given column '{name}' holds {found}. Set its kind, as in data.kinds.{name}=category."
            )
        if isinstance(found, str):
            left_out[name] = found
            continue
        columns.append(
            Column(
                name,
                "category" if found.levels else "continuous",
                True,
                found.missing,
                levels=found.levels,
            )
            if name in given
            else found
        )
        values[name] = checked_values(cells, found, source)
    if columns:
        _relate(columns, values, infer, set(kinds))
    codec = TableCodec(columns, weight=weight)
    if not codec.shape[0]:
        reasons = "".join(f" '{name}': {why}." for name, why in list(left_out.items())[:8])
        raise FlowzooError(f"{source}: no column is left to model that is not constant.{reasons}")
    return codec, left_out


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
