"""A table file in chunks, for the commands that write its rows back with something added."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError
from flowzoo.tables.codecs.table import TableCodec
from flowzoo.tables.files import Chunk, read_chunks
from flowzoo.tables.files.carried import TYPES
from flowzoo.tables.files.filling import filled_column
from flowzoo.tables.frames import places_in, to_frame
from flowzoo.tables.rows import for_codec, labelled_names, reader_options, to_rows, with_absent

CHUNK_ROWS, CHUNK_CELLS = 1 << 16, 1 << 20


class Piece(NamedTuple):
    """`frame` is what to write back, `rows` what the model takes, and `share` the part read.

    `absent` are the model's columns that the file lacks, which are empty in `rows`.
    """

    frame: pd.DataFrame
    rows: Rows
    share: float
    absent: list[str]


def chunk_rows(codec: TableCodec) -> int:
    return min(CHUNK_ROWS, CHUNK_CELLS // len(codec.table))


def stream(
    path: Path,
    codec: TableCodec,
    settings: DataSettings,
    output: Path | None,
    most: int = CHUNK_ROWS,
    unnamed: list[str] | None = None,
    optional: Collection[str] = (),
) -> Iterator[Piece]:
    """Every row of the file. A cell that the model does not take goes through as it was.

    `unnamed` and `optional` are as in `with_absent`.
    """
    ending = ".csv" if output is None else output.suffix.lower()
    size = min(most, chunk_rows(codec))
    options: dict[str, Any] = reader_options(for_codec(settings, codec)) | {
        "strings": labelled_names(codec)
    }
    for chunk in read_chunks(path, rows=size, empty_rows=True, **options):
        values, absent = with_absent(chunk.values, codec, unnamed, optional)
        rows = to_rows(values, codec, str(path), chunk.first_row, weighted=False)
        modelled = places_in(values, [column.name for column in codec.table])
        yield Piece(_to_write(chunk, modelled, ending), rows, chunk.share, absent)


def refuse_taken(names: Iterable[str], frame: pd.DataFrame, data: Path) -> None:
    for name in (name for name in names if name in frame.columns):
        raise FlowzooError(f"{data} already has a column '{name}'. Rename it.")


def _to_write(chunk: Chunk, modelled: list[int], ending: str) -> pd.DataFrame:
    if ending == ".npy":
        return chunk.values
    frame, typed = chunk.text, ending not in (".csv", ".tsv")
    if chunk.decimal is None:  # its cells have types of their own
        return frame
    for place, (name, values) in enumerate(chunk.values.items()):
        # The model's numbers get decimal points, like those that are written beside them.
        respelt = values.dtype.kind == "f" and (
            chunk.decimal == "," or frame[name].str.contains(",", regex=False).any()
        )
        if place in modelled and (typed or respelt):
            frame[name] = values
        elif typed:
            frame[name] = frame[name].mask(frame[name] == "")
    return frame


def with_filled(piece: Piece, codec: TableCodec, filled: Tensor) -> pd.DataFrame:
    """The frame once for each of (rows, copies, columns), with its empty cells from there."""
    copies = filled.shape[1]
    frame = piece.frame.iloc[np.arange(len(piece.frame)).repeat(copies)].reset_index(drop=True)
    filled = filled.flatten(0, 1)
    gaps = (piece.rows.values.isnan().repeat_interleave(copies, 0) & ~filled.isnan()).numpy()
    cells = to_frame(np.where(gaps, filled.numpy(), np.nan), codec.columns, integers=True)
    names = [column.name for column in codec.table]
    labels = dict(zip(names, frame.columns[places_in(frame, names)], strict=True))
    types = frame.attrs.get(TYPES, {})
    for column, (_, new), where in zip(codec.columns, cells.items(), gaps.T, strict=True):
        if where.any():
            name = labels[column.name]
            frame[name] = filled_column(frame[name], new, where, types.get(name))
    return frame
