"""Writing tables, a chunk of rows at a time."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flowzoo.errors import FlowzooError, unknown
from flowzoo.files import replacing
from flowzoo.tables.files.carried import TYPES, json_cells, plain, restored
from flowzoo.tables.files.cells import LARGEST_EXACT, WHOLE, NotNumbers, numbers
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
    with path.open("w", encoding="utf-8", newline="") as file:
        for chunk in map(plain, chunks):
            types = chunk.attrs.pop(TYPES, {})
            keys = [json.dumps(name, ensure_ascii=False).replace("%", "%%") for name in chunk]
            line = "{" + ", ".join(f"{key}: %s" for key in keys) + "}\n"
            columns = [json_cells(column, types.get(name)) for name, column in chunk.items()]
            file.writelines(line % row for row in zip(*columns, strict=True))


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
            _refuse_long_numbers(chunk, values)
            file.write(values.astype("<f8", copy=False).tobytes())
            rows, width = rows + len(values), values.shape[1]
        write_header()


def _refuse_long_numbers(chunk: pd.DataFrame, values: np.ndarray) -> None:
    large = np.abs(values) >= LARGEST_EXACT
    for place in np.flatnonzero(large.any(0)):
        column = chunk.iloc[:, int(place)][large[:, place]]
        for cell in map(str, column.tolist()) if column.dtype.kind != "f" else ():
            if re.fullmatch(WHOLE, cell) and f"{float(cell):.0f}" != cell.lstrip("+0"):
                raise FlowzooError(
                    f"A .npy file holds floats, which would change {cell[:40]} in column "
                    f"'{column.name}'. Write .csv or .parquet."
                )


def _write_parquet(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    import duckdb

    with database() as (connection, scratch):
        parts, names = [], []
        try:
            for index, chunk in enumerate(map(plain, chunks)):
                names, types = list(chunk.columns), chunk.attrs.pop(TYPES, {})
                if len({name.lower() for name in names}) < len(names):
                    raise FlowzooError(
                        "Two column names differ only in case, which the Parquet writer cannot "
                        "keep. Write .csv instead."
                    )
                part = scratch / f"{index}.parquet"
                table = connection.from_df(chunk)
                terms = [restored(place, name, types.get(name)) for place, name in enumerate(names)]
                (table.project(", ".join(terms)) if types else table).write_parquet(str(part))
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
