"""Reading tables: delimited text, Parquet, JSON Lines, Excel workbooks and .npy."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.arrays import ArrayReader
from flowzoo.tables.files.batches import Batch, LateWords, Reader, Request, Strings, gather
from flowzoo.tables.files.carried import TYPES
from flowzoo.tables.files.database import VECTOR, is_gzip
from flowzoo.tables.files.delimited import open_delimited
from flowzoo.tables.files.options import Options, checked
from flowzoo.tables.files.typed import open_json, open_parquet
from flowzoo.tables.files.workbook import open_workbook

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS = 1_000_000
_FORMATS = "CSV, Parquet, JSON Lines, .xlsx or .npy"
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods, .zip and .xls begin


class Chunk(NamedTuple):
    """Consecutive rows of a table. Both frames are indexed from 0."""

    values: pd.DataFrame  # as `read_table` gives them
    text: pd.DataFrame  # as it gives them with `text`
    first_row: int  # the count of rows before these
    share: float  # of the file's rows, up to and with these
    decimal: str | None  # the mark of the numbers in `text`, or None if its cells have types


def read_table(
    path: Path,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    missing: list[str] | None = None,
    strings: Collection[str] = (),
    text: bool = False,
) -> pd.DataFrame:
    """Read a table: numeric columns as floats, the others as strings, missing cells as NaN.

    `encoding`, `separator`, `decimal`, `header`, `skip` and `missing` are the config's keys of
    those names. Those left as None are worked out from the file at `path`. With no header the
    columns are named x0, x1, ... and `attrs["named"]` is False. Each column has its own memory,
    which `pop` frees.

    Codes such as 007 and whole numbers too long for a float are strings. So are the columns named
    in `strings`. If that maps a name to the column's labels, they settle whether NA is one.

    With `text`, the cells of a delimited file are the strings that it holds, and the other formats
    keep their own types, in a form that `write_table` gives back unchanged.
    """
    import pandas as pd

    options = Options(encoding, separator, decimal, header, skip, missing)
    with _open(path, options, text) as reader:
        rows = VECTOR * max(1, _BATCH_CELLS // (VECTOR * reader.width))
        if text:
            batches = _batches(reader, Request(rows, {}, values=False, text=True))
            frame = pd.concat([batch.text for batch in batches], ignore_index=True)
        else:
            frame = _values(reader, rows, _positions(reader, strings))
        return _named(frame, reader, text)


def read_chunks(
    path: Path,
    *,
    rows: int = 65536,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    missing: list[str] | None = None,
    strings: Collection[str] = (),
    empty_rows: bool = False,
) -> Iterator[Chunk]:
    """Read a table as `read_table` does, `rows` at a time and in constant memory.

    A table without rows gives one empty chunk. A column that begins with numbers and has a word
    far down may be strings only in the chunk that holds the word. With `empty_rows`, a line
    of separators alone is a row too.
    """
    if rows < 1:
        raise FlowzooError(f"A chunk has 1 row or more, not {rows}.")
    options = Options(encoding, separator, decimal, header, skip, missing)
    with _open(path, options, text=True, empty_rows=empty_rows) as reader:
        request = Request(rows, _positions(reader, strings), values=True, text=True)
        for index, batch in enumerate(_batches(reader, request)):
            values = _named(batch.values.copy(), reader, text=False)
            text = _named(batch.text.copy(), reader, text=True)
            share = (index * rows + len(values)) / reader.length if reader.length else 1.0
            yield Chunk(values, text, index * rows, share, reader.decimal)


def _values(reader: Reader, rows: int, strings: Strings) -> pd.DataFrame:
    batches = _batches(reader, Request(rows, strings, values=True, text=False))
    try:
        return gather((batch.values for batch in batches), reader.length)
    except LateWords as late:
        strings = {**strings, **dict.fromkeys(late.columns, ())}
    return _values(reader, rows, strings)  # out here, where the first attempt has been freed


def _batches(reader: Reader, request: Request) -> Iterator[Batch]:
    """The reader's batches, which must hold as many rows as it counted."""
    left = reader.length
    for batch in reader.batches(request):
        left -= len(batch.values)
        if left < 0:
            break
        yield batch
    if left:
        raise FlowzooError("the file changed while it was read. Try again once it is complete.")


def _names(reader: Reader) -> list[str]:
    return reader.names or [f"x{index}" for index in range(reader.width)]


def _positions(reader: Reader, names: Collection[str]) -> Strings:
    labels = names if isinstance(names, Mapping) else dict.fromkeys(names, ())
    return {index: labels[name] for index, name in enumerate(_names(reader)) if name in labels}


def _named(frame: pd.DataFrame, reader: Reader, text: bool) -> pd.DataFrame:
    frame.columns = names = _names(reader)
    frame.attrs["named"] = reader.names is not None
    if text and reader.carried:
        frame.attrs[TYPES] = {names[index]: kind for index, kind in reader.carried.items()}
    return frame


@contextmanager
def _open(path: Path, options: Options, text: bool, empty_rows: bool = False) -> Iterator[Reader]:
    """Yield the reader for the file's format. Whatever fails in the block names the file."""
    path, options = Path(path), checked(options)
    ending = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    opened: AbstractContextManager[Reader]
    try:
        _check_file(path)
        if ending == ".npy":
            opened = nullcontext(ArrayReader(path, options.missing))
        elif ending in (".parquet", ".pq"):
            opened = open_parquet(path, options, text)
        elif ending in (".jsonl", ".ndjson", ".json"):
            opened = open_json(path, options)
        elif ending == ".xlsx":
            opened = open_workbook(path, options, text, empty_rows)
        else:
            opened = open_delimited(path, options, text, empty_rows)
        with opened as reader:
            for name, count in Counter(reader.names or []).items():
                if count > 1:
                    raise FlowzooError(f"{count} columns are named '{name}'. Rename all but one.")
            yield reader
    except FlowzooError as error:
        raise FlowzooError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise FlowzooError(
            f"{path} is not {options.encoding} text. If it is text, give its encoding, such as "
            f"data.encoding=latin-1 or data.encoding=utf-16. Otherwise save it as {_FORMATS}."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise FlowzooError(f"Cannot read {path}: {cause}.") from error


def _check_file(path: Path) -> None:
    if path.is_dir():
        raise FlowzooError("this is a folder. Name a table's file.")
    if not path.exists():
        raise FlowzooError("there is no such file.")
    if not path.is_file():
        raise FlowzooError("a table cannot come from a pipe or a device. Save it to a file.")
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise FlowzooError("the file is empty.")
    if start in _ARCHIVES and path.suffix.lower() != ".xlsx":
        raise FlowzooError(
            "this is an archive, or an Excel workbook that does not end in .xlsx. "
            f"Save it as {_FORMATS}."
        )
