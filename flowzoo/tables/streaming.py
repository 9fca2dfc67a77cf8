"""A table file in chunks, for the commands that write its rows back with something added."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.tables.codecs.table import TableCodec
from flowzoo.tables.files import read_chunks
from flowzoo.tables.frames import places_in, to_frame
from flowzoo.tables.rows import labelled_names, reader_options, to_rows

CHUNK_ROWS, CHUNK_CELLS = 1 << 16, 1 << 20


class Piece(NamedTuple):
    """`frame` is what to write back, `rows` what the model takes, and `share` the part read."""

    frame: pd.DataFrame
    rows: Rows
    share: float


def chunk_rows(codec: TableCodec) -> int:
    return min(CHUNK_ROWS, CHUNK_CELLS // len(codec.table))


def stream(
    path: Path,
    codec: TableCodec,
    settings: DataSettings,
    output: Path | None,
    most: int = CHUNK_ROWS,
) -> Iterator[Piece]:
    """Cells go through as they were, but from text to a typed format modelled ones are numbers."""
    ending = ".csv" if output is None else output.suffix.lower()
    size = min(most, chunk_rows(codec))
    options: dict[str, Any] = reader_options(settings)
    for chunk in read_chunks(path, rows=size, strings=labelled_names(codec), **options):
        rows = to_rows(chunk.values, codec, str(path), chunk.first_row, weighted=False)
        modelled = places_in(chunk.values, [column.name for column in codec.table])
        frame = chunk.values if ending == ".npy" else chunk.text
        for i, (name, values) in enumerate(chunk.values.items()):
            written = frame[name]
            if values.dtype.kind != "f" or written.dtype.kind != "O":
                continue
            # The output has decimal points, and a column with decimal commas would not read back.
            commas = written.astype(str).str.contains(",", regex=False).any()
            if commas or (i in modelled and ending not in (".csv", ".tsv")):
                frame[name] = values
        yield Piece(frame, rows, chunk.share)


def with_filled(piece: Piece, codec: TableCodec, filled: Tensor) -> pd.DataFrame:
    """The frame once for each of (rows, copies, columns), with its empty cells from there."""
    copies = filled.shape[1]
    frame = piece.frame.iloc[np.arange(len(piece.frame)).repeat(copies)].reset_index(drop=True)
    filled = filled.flatten(0, 1)
    gaps = (piece.rows.values.isnan().repeat_interleave(copies, 0) & ~filled.isnan()).numpy()
    cells = to_frame(np.where(gaps, filled.numpy(), np.nan), codec.columns, integers=True)
    names = [column.name for column in codec.table]
    labels = dict(zip(names, frame.columns[places_in(frame, names)], strict=True))
    for column, where in zip(codec.columns, gaps.T, strict=True):
        old, new = frame[labels[column.name]], cells[column.name]
        if not where.any():
            continue
        if old.dtype.kind == "b":
            new = new.astype(str).str.lower().isin(["true", "1"])
        elif old.dtype.kind in "iuf" and not column.labelled:
            kind = old.dtype if old.dtype.kind != "f" and column.whole else float
            old, new = old.astype(kind), new.astype(kind)
        else:
            old, new = old.astype(object), new.astype(object).map(str)
        frame[labels[column.name]] = old.mask(where, new)
    return frame
