"""DuckDB as a reader and writer of local files, and nothing more."""

from __future__ import annotations

import glob
import gzip
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

MAX_THREADS = 4  # each holds buffers of its own
VECTOR = 2048  # the rows in DuckDB's unit of work


@contextmanager
def database() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """Yield a connection that never fetches an extension, and a scratch folder."""
    import duckdb

    with TemporaryDirectory(prefix="flowzoo-") as scratch:
        config: dict = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(scratch, "spill")),
            "threads": min(MAX_THREADS, os.cpu_count() or 1),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")  # it prints on standard output
            connection.execute("SET TimeZone = 'UTC'")  # a time is spelt alike on every machine
            yield connection, Path(scratch)


def select(
    connection: duckdb.DuckDBPyConnection,
    groups: list[list[str]],
    source: str,
    parameters: dict,
    rows: int,
) -> Iterator[list[pd.DataFrame]]:
    """Stream a query `rows` at a time, as one frame for each group of terms."""
    terms = ", ".join(f"{term} AS t{index}" for index, term in enumerate(chain(*groups)))
    connection.execute(f"SELECT {terms} FROM {source}", parameters)
    edges = list(pairwise(accumulate(map(len, groups), initial=0)))
    for frame in _fetch(connection, rows):
        frame = frame.reset_index(drop=True)
        yield [frame.iloc[:, a:b].set_axis(range(b - a), axis=1) for a, b in edges]


def _fetch(connection: duckdb.DuckDBPyConnection, rows: int) -> Iterator[pd.DataFrame]:
    """The pending result in frames of exactly `rows`, the last aside. There is at least one."""
    import pandas as pd

    # A column of strings comes as another type in a piece where all of it is missing.
    types = {name: "str" for name, kind, *_ in connection.description if kind == "VARCHAR"}

    def fetch(wanted: int) -> pd.DataFrame:
        piece = connection.fetch_df_chunk(math.ceil(wanted / VECTOR))
        return piece.astype(
            {name: kind for name, kind in types.items() if piece[name].dtype != kind}
        )

    held = fetch(rows)
    if held.empty:
        yield held
    while len(held):
        while len(held) < rows and len(piece := fetch(rows - len(held))):
            held = pd.concat([held, piece])
        yield held.iloc[:rows]
        if len(held) < rows:
            return
        held = held.iloc[rows:] if len(held) > rows else fetch(rows)


def literal(path: Path) -> str:
    """`path` spelt so that DuckDB takes it for neither a pattern nor a URL."""
    return glob.escape(str(path.absolute()))


def quoted(text: str) -> str:
    """`text` as an SQL constant."""
    return "'" + text.replace("'", "''") + "'"


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_text(path: Path, encoding: str) -> TextIO:
    """Open a text file, gzipped or not, keeping its line ends and dropping a byte-order mark."""
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    if is_gzip(path):
        return gzip.open(path, "rt", encoding=encoding, newline="")
    return path.open(encoding=encoding, newline="")


def utf8_copy(path: Path, encoding: str, scratch: Path) -> Path:
    """Copy a text file into `scratch` as plain UTF-8."""
    copy = scratch / "utf8"
    with open_text(path, encoding) as source, copy.open("w", encoding="utf-8", newline="") as out:
        shutil.copyfileobj(source, out)
    return copy


def reason(error: Exception) -> str:
    """The first line of DuckDB's message: the rest suggests options that users cannot set."""
    return str(error).splitlines()[0].split("Error: ", 1)[-1].rstrip(". ")
