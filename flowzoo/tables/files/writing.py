"""Writing tables, a chunk of rows at a time."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flowzoo.errors import FlowzooError, unknown
from flowzoo.files import replacing
from flowzoo.tables.files.cells import NotNumbers, numbers
from flowzoo.tables.files.database import database, literal, reason
from flowzoo.tables.files.printing import print_delimited

if TYPE_CHECKING:
    import pandas as pd


def write_table(chunks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Write frames with the same columns as one table, in the format of `path`'s ending.

    None means CSV on standard output. If anything fails, a file already at `path` stays whole.
    """
    if path is None:
        _print_table(chunks)
        return
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise unknown("file ending", path.suffix or path.name, _WRITERS)
    if path.is_dir():
        raise FlowzooError(f"Cannot write {path}: it is a folder.")
    with replacing(path) as draft:
        write(chunks, draft)


def _write_delimited(chunks: Iterable[pd.DataFrame], path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        print_delimited(chunks, file, separator)


def _print_table(chunks: Iterable[pd.DataFrame]) -> None:
    try:
        print_delimited(chunks, sys.stdout, ",")
    except BrokenPipeError:
        # The reader has seen enough. Python flushes again as it exits, and would complain then.
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), sys.stdout.fileno())


def _write_json(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=_json_value).encode
    with path.open("w", encoding="utf-8", newline="") as file:
        for chunk in chunks:
            names = [str(name) for name in chunk.columns]
            for row in chunk.astype(object).where(chunk.notna(), None).to_numpy().tolist():
                file.write(encode(dict(zip(names, row, strict=True))) + "\n")


def _json_value(cell: object) -> object:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def _write_array(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    rows = width = 0
    with path.open("wb") as file:

        def write_header() -> None:
            # NumPy pads the header so that the count of rows can grow in place.
            header = {"descr": "<f8", "fortran_order": False, "shape": (rows, width)}
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        write_header()
        for chunk in chunks:
            try:
                values = numbers(chunk, "", rows)
            except NotNumbers as error:
                raise FlowzooError(
                    f"A .npy file holds numbers only, but {error.cause}. Write .csv or .parquet."
                ) from error
            file.write(values.astype("<f8", copy=False).tobytes())
            rows, width = rows + len(values), values.shape[1]
        write_header()


def _write_parquet(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    import duckdb

    with database() as (connection, scratch):
        parts, names = [], []
        try:
            for index, chunk in enumerate(chunks):
                names = [str(name) for name in chunk.columns]
                if len({name.lower() for name in names}) < len(names):
                    raise FlowzooError(
                        "Two column names differ only in case, which the Parquet writer cannot "
                        "keep. Write .csv instead."
                    )
                part = scratch / f"{index}.parquet"
                connection.from_df(chunk.set_axis(names, axis=1)).write_parquet(str(part))
                parts.append(literal(part))
            if not names:
                raise FlowzooError("A Parquet file needs a column, and there is none to write.")
            # By name, so that a column which is empty in the first chunk gets its later type.
            whole = connection.read_parquet(parts, union_by_name=True, hive_partitioning=False)
            whole.write_parquet(str(path.absolute()))
        except duckdb.Error as error:
            raise OSError(reason(error)) from error


_WRITERS: dict[str, Callable[[Iterable[pd.DataFrame], Path], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".parquet": _write_parquet,
    ".jsonl": _write_json,
    ".npy": _write_array,
}
