"""Reading tables: delimited text, Parquet, JSON Lines and .npy."""

from __future__ import annotations

import codecs
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Set
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.arrays import ArrayReader
from flowzoo.tables.files.batches import Batch, LateWords, Reader, Request, gather
from flowzoo.tables.files.database import VECTOR, is_gzip
from flowzoo.tables.files.delimited import open_delimited
from flowzoo.tables.files.typed import open_json, open_parquet

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS = 1_000_000
_FORMATS = "CSV, Parquet, JSON Lines or .npy"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods, .zip and .xls begin


class Chunk(NamedTuple):
    """Consecutive rows of a table. Both frames are indexed from 0."""

    values: pd.DataFrame  # as `read_table` gives them
    text: pd.DataFrame  # as it gives them with `text`
    first_row: int  # the count of rows before these
    share: float  # of the file's rows, up to and with these


def read_table(
    path: Path,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    strings: Collection[str] = (),
    text: bool = False,
) -> pd.DataFrame:
    """Read a table: numeric columns as floats, the others as strings, missing cells as NaN.

    `encoding`, `separator`, `decimal`, `header` and `skip` are the config's keys of those names.
    Those left as None are worked out from the file at `path`. With no header the columns are named
    x0, x1, ... and `attrs["named"]` is False. Columns named in `strings` are trimmed strings even
    if they look like numbers. Each column has its own memory, which `pop` frees.

    With `text`, the cells of a delimited file are the strings that it holds, and the other formats
    keep their own types.
    """
    import pandas as pd

    with _open(path, encoding, separator, decimal, header, skip, text) as reader:
        rows = VECTOR * max(1, _BATCH_CELLS // (VECTOR * reader.width))
        if text:
            batches = _batches(reader, Request(rows, set(), values=False, text=True))
            frame = pd.concat([batch.text for batch in batches], ignore_index=True)
        else:
            frame = _values(reader, rows, _positions(reader, strings))
        return _named(frame, reader)


def read_chunks(
    path: Path,
    *,
    rows: int = 65536,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    strings: Collection[str] = (),
) -> Iterator[Chunk]:
    """Read a table as `read_table` does, `rows` at a time and in constant memory.

    A table without rows gives one empty chunk. A column that begins with numbers and has a word
    far down may be strings only in the chunk that holds the word.
    """
    if rows < 1:
        raise FlowzooError(f"A chunk has 1 row or more, not {rows}.")
    with _open(path, encoding, separator, decimal, header, skip, text=True) as reader:
        request = Request(rows, _positions(reader, strings), values=True, text=True)
        for index, batch in enumerate(_batches(reader, request)):
            values, text = (_named(frame.copy(), reader) for frame in batch)
            share = (index * rows + len(values)) / reader.length if reader.length else 1.0
            yield Chunk(values, text, index * rows, share)


def _values(reader: Reader, rows: int, strings: Set[int]) -> pd.DataFrame:
    batches = _batches(reader, Request(rows, strings, values=True, text=False))
    try:
        return gather((batch.values for batch in batches), reader.length)
    except LateWords as late:
        strings = strings | late.columns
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


def _positions(reader: Reader, names: Collection[str]) -> set[int]:
    return {index for index, name in enumerate(_names(reader)) if name in names}


def _named(frame: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    frame.columns = _names(reader)
    frame.attrs["named"] = reader.names is not None
    return frame


@contextmanager
def _open(
    path: Path,
    encoding: str,
    separator: str | None,
    decimal: str | None,
    header: bool | None,
    skip: int | None,
    text: bool,
) -> Iterator[Reader]:
    """Yield the reader for the file's format. Whatever fails in the block names the file."""
    path = Path(path)
    separator = _SEPARATOR_NAMES.get(str(separator), separator)
    _check_options(encoding, separator, decimal, header, skip)
    encoding = codecs.lookup(encoding).name
    ending = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    opened: AbstractContextManager[Reader]
    try:
        _check_file(path)
        if ending == ".npy":
            opened = nullcontext(ArrayReader(path))
        elif ending in (".parquet", ".pq"):
            opened = open_parquet(path)
        elif ending in (".jsonl", ".ndjson", ".json"):
            opened = open_json(path, encoding)
        else:
            opened = open_delimited(path, encoding, separator, decimal, header, skip, text)
        with opened as reader:
            for name, count in Counter(reader.names or []).items():
                if count > 1:
                    raise FlowzooError(f"{count} columns are named '{name}'. Rename all but one.")
            yield reader
    except FlowzooError as error:
        raise FlowzooError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise FlowzooError(
            f"{path} is not {encoding} text. If it is text, give its encoding, such as "
            f"data.encoding=latin-1 or data.encoding=utf-16. Otherwise save it as {_FORMATS}."
        ) from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise FlowzooError(f"Cannot read {path}: {cause}.") from error


def _check_options(
    encoding: str, separator: object, decimal: object, header: object, skip: object
) -> None:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, UnicodeError) as error:
        raise FlowzooError(
            f"Unknown data.encoding '{encoding}'. Common ones are utf-8, latin-1, cp1252, utf-16."
        ) from error
    if separator is not None and not (
        isinstance(separator, str) and len(separator) == 1 and separator not in '"\r\n\0'
    ):
        raise FlowzooError(f"data.separator is one character, tab or space, not {separator!r}.")
    if decimal not in (None, ".", ","):
        raise FlowzooError(f"data.decimal is '.' or ',', not {decimal!r}.")
    if header not in (None, True, False):
        raise FlowzooError(f"data.header is true or false, not {header!r}.")
    if skip is not None and not (isinstance(skip, int) and skip >= 0):
        raise FlowzooError(f"data.skip is a number of lines, 0 or more, not {skip!r}.")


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
    if start in _ARCHIVES:
        raise FlowzooError(f"this is an Excel workbook or an archive. Save it as {_FORMATS}.")
