"""From a DataFrame to the tensors that a table's codec takes."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.data.tables import holds_numbers, numbers
from flowzoo.errors import FlowzooError
from flowzoo.flow.codecs import Column, TableCodec
from flowzoo.flow.codecs.cells import Cells
from flowzoo.flow.codecs.frames import column_values, match, matcher, places_in

if TYPE_CHECKING:
    import pandas as pd

LARGEST_VALUE = 1e150  # its square must fit in a float64


def labelled_names(codec: TableCodec) -> list[str]:
    """The columns to read as text, even in a file where all their cells look like numbers."""
    return [column.name for column in codec.table if column.labelled]


def checked_values(
    cells: "pd.Series", column: Column, source: str, first_row: int = 0
) -> np.ndarray:
    if column.labelled or cells.dtype.kind == "f":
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


def faults(codec: TableCodec, rows: Rows) -> dict[str, Tensor]:
    """For each reason why a row has no finite score, in words, which rows it applies to."""
    found = {}
    parts = [(codec.columns, codec.cells.sort(rows.values))]
    if codec.given and rows.context is not None:
        loose = [Column(c.name, missing=c.missing, levels=c.levels) for c in codec.given]
        parts.append((loose, Cells(loose).sort(rows.context)))
    for columns, cells in parts:
        for (i,) in (cells.outside | cells.unknown).any(0).nonzero().tolist():
            name, domain = columns[i].name, columns[i].domain()
            found[f"'{name}' is outside its kind, which allows only {domain}"] = cells.outside[:, i]
            found[f"'{name}' is empty, and never was in training"] = cells.unknown[:, i]
    return {reason: where for reason, where in found.items() if where.any()}
