"""Reading Parquet and JSON Lines, whose cells have types of their own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.batches import Batch, Request
from flowzoo.tables.files.cells import LARGEST_EXACT, as_strings
from flowzoo.tables.files.codes import all_codes
from flowzoo.tables.files.database import database, literal, reason, select, utf8_copy

if TYPE_CHECKING:
    import duckdb

_WIDE = ("bigint", "ubigint", "hugeint", "decimal")  # may have more digits than a float


@contextmanager
def open_parquet(path: Path) -> Iterator[TypedReader]:
    import duckdb

    source = "read_parquet($path, hive_partitioning = false)"
    with database() as (connection, _):
        try:
            reader = TypedReader(connection, source, {"path": literal(path)})
            # DuckDB renames one of x and X. The schema lists the root, then the true names.
            schema = connection.execute("SELECT name FROM parquet_schema(?)", [literal(path)])
            names = [name for (name,) in schema.fetchall()[1:]]
            if len(names) == reader.width:
                reader.names = names
            yield reader
        except duckdb.Error as error:
            raise FlowzooError(f"it cannot be read as Parquet: {reason(error)}.") from error


@contextmanager
def open_json(path: Path, encoding: str) -> Iterator[TypedReader]:
    import duckdb

    source = "read_json($path, records = true, hive_partitioning = false, {})"
    with database() as (connection, scratch):
        copy = literal(utf8_copy(path, encoding, scratch))
        try:
            survey = "sample_size = -1, map_inference_threshold = -1"
            found = connection.execute("DESCRIBE FROM " + source.format(survey), {"path": copy})
            # Dates, nested values and mixed columns stay as they were written.
            kept = {"DOUBLE", "BIGINT", "UBIGINT", "HUGEINT", "BOOLEAN"}
            types = {name: t if t in kept else "VARCHAR" for name, t, *_ in found.fetchall()}
            keys = "SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects(?)"
            if {key for (key,) in connection.execute(keys, [copy]).fetchall()} != set(types):
                raise FlowzooError("a key is empty, or two differ only in case. Rename them.")
            source = source.format("columns = $types")
            types |= dict.fromkeys(_long_numbers(connection, source, copy, types), "VARCHAR")
            yield TypedReader(connection, source, {"path": copy, "types": types})
        except duckdb.Error as error:
            cause = reason(error).replace(f' in file "{copy}"', "").split(". Try ")[0]
            raise FlowzooError(
                f"it cannot be read as JSON Lines, one object on each line: {cause}."
            ) from error


def _long_numbers(
    connection: duckdb.DuckDBPyConnection, source: str, path: str, types: dict[str, str]
) -> list[str]:
    """The columns of whole numbers that DuckDB takes for floats because they are so long."""
    floats = {name: "VARCHAR" for name, kind in types.items() if kind == "DOUBLE"}
    if not floats:
        return []
    terms = ", ".join(all_codes(f"#{index + 1}") for index in range(len(floats)))
    found = connection.execute(f"SELECT {terms} FROM {source}", {"path": path, "types": floats})
    return list(compress(floats, found.fetchall()[0]))


class TypedReader:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, source: str, parameters: dict
    ) -> None:
        self.connection, self.source, self.parameters = connection, source, parameters
        columns = connection.execute(f"DESCRIBE FROM {source}", parameters).fetchall()
        self.names: list[str] | None = [name for name, *_ in columns]
        self.types = [connection.sqltype(kind).id for _, kind, *_ in columns]
        self.width = len(columns)
        wide = [index for index, kind in enumerate(self.types) if kind in _WIDE]
        terms = [
            f"max(#{i + 1}) > {LARGEST_EXACT} OR min(#{i + 1}) < -{LARGEST_EXACT}" for i in wide
        ]
        query = f"SELECT {', '.join(['count(*)', *terms])} FROM {source}"
        self.length, *long = connection.execute(query, parameters).fetchall()[0]
        self.long = set(compress(wide, long))

    def batches(self, request: Request) -> Iterator[Batch]:
        values, text = [], []
        for index, kind in enumerate(self.types):
            cell, string = f"#{index + 1}", f"#{index + 1}::VARCHAR"
            floating = kind in ("float", "double")
            numeric = floating or kind == "decimal" or kind.endswith(("int", "integer"))
            if request.values and (index in request.strings or index in self.long):
                values.append(cell if floating else string)
            elif request.values:
                values.append(f"{cell}::DOUBLE" if numeric else string)
            if request.text:  # pandas has no type that keeps all the digits of these two
                text.append(string if kind in ("decimal", "hugeint") else cell)
        groups = select(self.connection, [values, text], self.source, self.parameters, request.rows)
        for batch in map(Batch._make, groups):
            for index in request.strings if request.values else ():
                batch.values[index] = as_strings(batch.values[index])
            yield batch
