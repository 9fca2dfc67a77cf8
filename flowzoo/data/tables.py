"""Tables in files: delimited text, Parquet, JSON Lines and .npy."""

from __future__ import annotations

import codecs
import zlib
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flowzoo.data.cells import holds_numbers, numbers
from flowzoo.data.database import database, is_gzip, literal, reason, utf8_copy
from flowzoo.data.delimited import read_delimited
from flowzoo.data.writing import write_table
from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

__all__ = ["holds_numbers", "numbers", "read_table", "write_table"]

_FORMATS = "CSV, Parquet, JSON Lines or .npy"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods, .zip and .xls begin


def read_table(
    path: Path,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    text: bool = False,
) -> pd.DataFrame:
    """Read a table: numeric columns as float64, the others as strings, missing cells as NaN.

    Options left as None are worked out from the file. Without a header the columns are named
    x0, x1, ... and `attrs["named"]` is False. With `text`, the cells of a delimited file are the
    strings that it holds, and the other formats keep their own types.
    """
    separator = _SEPARATOR_NAMES.get(str(separator), separator)
    _check_options(encoding, separator, decimal, header, skip)
    encoding = codecs.lookup(encoding).name
    ending = (path.with_suffix("") if is_gzip(path) else path).suffix.lower()
    try:
        _check_file(path)
        if ending == ".npy":
            frame, names = _read_array(path, text), None
        elif ending in (".parquet", ".pq"):
            frame, names = _read_parquet(path, text)
        elif ending in (".jsonl", ".ndjson", ".json"):
            frame, names = _read_json(path, encoding, text)
        else:
            frame, names = read_delimited(path, encoding, separator, decimal, header, skip, text)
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
    for name, count in Counter(names or []).items():
        if count > 1:
            raise FlowzooError(f"{path}: {count} columns are named '{name}'. Rename all but one.")
    frame.columns = names or [f"x{index}" for index in range(frame.shape[1])]
    frame.attrs["named"] = names is not None
    return frame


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


def _read_array(path: Path, text: bool) -> pd.DataFrame:
    import pandas as pd

    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise FlowzooError(
            "this is not a whole .npy file of numbers. Write it with numpy.save from a numeric "
            "array; pickled objects are never loaded."
        ) from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise FlowzooError(
            f"a table is a numeric array of rows, or of rows × columns, but this one has shape "
            f"{array.shape} and type {array.dtype}."
        )
    dtype = array.dtype.newbyteorder("=") if text else np.float64
    return pd.DataFrame(np.array(array, dtype=dtype), copy=False)


def _read_parquet(path: Path, text: bool) -> tuple[pd.DataFrame, list[str]]:
    import duckdb

    with database() as (connection, _):
        try:
            table = connection.read_parquet(literal(path), hive_partitioning=False)
            frame = _typed_frame(table, text)
            # DuckDB renames one of x and X. The schema lists the root, then the true names.
            schema = connection.execute("SELECT name FROM parquet_schema(?)", [literal(path)])
            names = [name for (name,) in schema.fetchall()[1:]]
        except duckdb.Error as error:
            raise FlowzooError(f"it cannot be read as Parquet: {reason(error)}.") from error
        return frame, names if len(names) == frame.shape[1] else table.columns


def _read_json(path: Path, encoding: str, text: bool) -> tuple[pd.DataFrame, list[str]]:
    import duckdb

    query = "FROM read_json($path, records = true, hive_partitioning = false, {})"
    with database() as (connection, scratch):
        copy = literal(utf8_copy(path, encoding, scratch))
        try:
            survey = "sample_size = -1, map_inference_threshold = -1"
            found = connection.execute("DESCRIBE " + query.format(survey), {"path": copy})
            # Dates, nested values and mixed columns stay as they were written.
            kept = {"DOUBLE", "BIGINT", "UBIGINT", "BOOLEAN"} | (set() if text else {"HUGEINT"})
            types = {name: t if t in kept else "VARCHAR" for name, t, *_ in found.fetchall()}
            keys = "SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects(?)"
            if {key for (key,) in connection.execute(keys, [copy]).fetchall()} != set(types):
                raise FlowzooError("a key is empty, or two differ only in case. Rename them.")
            parameters = {"path": copy, "types": types}
            table = connection.sql(query.format("columns = $types"), params=parameters)
            return _typed_frame(table, text), list(types)
        except duckdb.Error as error:
            cause = reason(error).replace(f' in file "{copy}"', "").split(". Try ")[0]
            raise FlowzooError(
                f"it cannot be read as JSON Lines, one object on each line: {cause}."
            ) from error


def _typed_frame(table: duckdb.DuckDBPyRelation, text: bool) -> pd.DataFrame:
    terms = []
    for position, kind in enumerate(table.types, 1):
        numeric = kind.id in ("float", "double", "decimal") or kind.id.endswith(("int", "integer"))
        if not text:
            terms.append(f"#{position}::{'DOUBLE' if numeric else 'VARCHAR'}")
        else:  # pandas has no type that keeps all the digits of a decimal
            terms.append(f"#{position}" + ("::VARCHAR" if kind.id == "decimal" else ""))
    return table.project(", ".join(terms)).df()
