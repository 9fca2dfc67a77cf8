"""DuckDB as a reader and writer of local files, and nothing more."""

from __future__ import annotations

import glob
import gzip
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import duckdb


@contextmanager
def database() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """Yield a connection that never fetches an extension, and a scratch folder."""
    import duckdb

    with TemporaryDirectory(prefix="flowzoo-") as scratch:
        config: dict = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": str(Path(scratch, "spill")),
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false")  # it prints on standard output
            yield connection, Path(scratch)


def literal(path: Path) -> str:
    """`path` spelt so that DuckDB takes it for neither a pattern nor a URL."""
    return glob.escape(str(path.absolute()))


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
