"""From a file or an object in memory to the tensors that a table's codec takes."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError
from flowzoo.tables.codecs.table import TableCodec
from flowzoo.tables.columns import Column
from flowzoo.tables.files import holds_numbers, numbers, read_table
from flowzoo.tables.files.marks import without_marks
from flowzoo.tables.frames import (
    column_values,
    is_frame,
    match,
    match_column,
    matcher,
    names_of,
    places_in,
)

if TYPE_CHECKING:
    import pandas as pd

LARGEST_VALUE = 1e150  # its square must fit in a float64


def reader_options(settings: DataSettings) -> dict[str, Any]:
    keys = "encoding", "separator", "decimal", "header", "skip", "missing"
    return {key: getattr(settings, key) for key in keys}


def get_frame(data: Any, settings: DataSettings, strings: Collection[str] = ()) -> "pd.DataFrame":
    """A file, DataFrame, array or tensor as a DataFrame of our own, with text for its names."""
    import pandas as pd

    if isinstance(data, str | Path):
        return read_table(Path(data), strings=strings, **reader_options(settings))
    if not is_frame(data):
        if isinstance(data, Tensor):
            data = data.detach().cpu()
            data = (data.float() if data.dtype == torch.bfloat16 else data).numpy()
        if np.ndim(data) not in (1, 2):
            raise FlowzooError(
                "A table is a path, a DataFrame, or an array or tensor of shape (rows, columns), "
                f"not a {type(data).__name__} of shape {tuple(np.shape(data))}."
            )
        data = pd.DataFrame(data if np.ma.isMA(data) else np.asarray(data), copy=False)
        data.attrs["named"] = False
    return without_marks(data.set_axis(names_of(data), axis=1), settings.missing)


def for_codec(settings: DataSettings, codec: TableCodec | None) -> DataSettings:
    """A later file has the training file's marks for an empty cell, unless others are named."""
    if codec is None or settings.missing is not None:
        return settings
    return replace(settings, missing=codec.layout.missing)


def labelled_names(codec: TableCodec) -> dict[str, list[str]]:
    """The columns to read as text even if they look like numbers, each with its labels."""
    return {c.name: [*map(str, c.levels)] for c in codec.table if c.labelled or c.dates}


def checked_values(
    cells: "pd.Series", column: Column, source: str, first_row: int = 0
) -> np.ndarray:
    if column.labelled or column.dates or cells.dtype.kind == "f":
        values = column_values(cells, column)
    else:
        values = numbers(cells.to_frame(column.name), source, first_row)[:, 0]
    bad = np.flatnonzero(np.abs(values) > min(LARGEST_VALUE, float(np.finfo(values.dtype).max)))
    if len(bad):
        fault = "infinite" if np.isinf(values[bad[0]]) else f"beyond ±{LARGEST_VALUE:g}"
        raise FlowzooError(
            f"{source}: column '{column.name}' is {fault} in data row {first_row + bad[0] + 1}. "
            "Correct the cell, or leave it empty."
        )
    return values


def with_absent(
    frame: "pd.DataFrame", codec: TableCodec, unnamed: list[str] | None, optional: Collection[str]
) -> tuple["pd.DataFrame", list[str]]:
    """The frame with an empty column for each `optional` one that it lacks, and their names.

    A frame without names has all the columns, or else just the `unnamed` ones.
    """
    import pandas as pd

    names = [column.name for column in codec.table]
    if not frame.attrs.get("named", True):
        if unnamed is None or frame.shape[1] != len(unnamed) or len(unnamed) == codec.width:
            return frame, []
        frame = frame.set_axis(unnamed, axis=1)
        frame.attrs["named"] = True
    places = matcher(names_of(frame))
    absent = [name for name in names if match_column(places, name) is None]
    if len(absent) == len(names) and frame.shape[1]:  # they are matched by place, or refused
        return frame, []
    absent = [name for name in absent if name in optional]
    if not absent:
        return frame, []
    empty = pd.DataFrame(np.nan, frame.index, absent)
    return pd.concat([frame, empty], axis=1), absent


def to_rows(
    frame: "pd.DataFrame",
    codec: TableCodec,
    source: str,
    first_row: int = 0,
    order: np.ndarray | None = None,
    weighted: bool = True,
) -> Rows:
    """The frame's rows. With `order` they come in that order, and the frame is used up."""
    if not frame.attrs.get("named", True) and frame.shape[1] not in (codec.width, len(codec.table)):
        raise FlowzooError(
            f"{source} has {frame.shape[1]} columns and no names, so they cannot be matched to the "
            f"{codec.width} that the model was trained on. Add a header, or remove the extra ones."
        )
    places = places_in(frame, [column.name for column in codec.table], source)
    cells = {c.name: frame.iloc[:, place] for c, place in zip(codec.table, places, strict=True)}
    weight = None
    if weighted and codec.weight is not None:
        place = match(matcher(list(frame.columns)), codec.weight)
        if place is not None:
            weight = _weights(frame.iloc[:, place], codec.weight, source)
    count = len(frame)
    if order is not None:
        for name in list(dict.fromkeys(frame.columns)):
            del frame[name]

    def stacked(columns: list[Column]) -> Tensor:
        # Column after column in memory, so that each is freed before the next takes its room.
        single = all(cells[column.name].dtype == np.float32 for column in columns)
        table = np.empty((len(columns), count), np.float32 if single else np.float64)
        for line, column in zip(table, columns, strict=True):
            values = checked_values(cells.pop(column.name), column, source, first_row)
            line[:] = values if order is None else values[order]
        return torch.from_numpy(table).T

    number = torch.arange(count) if order is None else torch.from_numpy(order)
    return Rows(
        stacked(codec.columns),
        stacked(codec.given) if codec.given else None,
        None if weight is None else weight[number],
        number + first_row + 1,
    )


def _weights(cells: "pd.Series", name: str, source: str) -> Tensor:
    if not holds_numbers(cells):
        raise FlowzooError(f"{source}: the weights must be numbers, and '{name}' holds text.")
    values = checked_values(cells, Column(name), source)
    bad = np.flatnonzero(~(values >= 0))
    if len(bad):
        raise FlowzooError(
            f"{source}: the weight '{name}' is negative or empty in data row {bad[0] + 1}."
        )
    return torch.tensor(values, dtype=torch.float64)
