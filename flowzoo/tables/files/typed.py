"""Reading Parquet and JSON Lines, whose cells have types of their own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.batches import Batch, Request
from flowzoo.tables.files.carried import JSON, is_json
from flowzoo.tables.files.cells import LARGEST_EXACT, as_strings
from flowzoo.tables.files.codes import all_codes, any_long
from flowzoo.tables.files.database import database, literal, reason, select, utf8_copy
from flowzoo.tables.files.marks import without_marks
from flowzoo.tables.files.options import Options

if TYPE_CHECKING:
    import duckdb

_WIDE = ("bigint", "ubigint", "hugeint", "decimal")  # may have more digits than a float
_FLOATS = ("float", "double")
_INTEGERS = tuple(
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")
)
_IN_PANDAS = (*_FLOATS, *_INTEGERS, "boolean", "varchar")
_JSON_STRINGS = ("VARCHAR", "DATE", "TIME", "UUID")  # how the types that DuckDB sees in them begin


@contextmanager
def open_parquet(path: Path, options: Options, text: bool) -> Iterator[TypedReader]:
    import duckdb

    source = "read_parquet($path, hive_partitioning = false)"
    with database() as (connection, _):
        try:
            reader = TypedReader(connection, source, {"path": literal(path)}, options.missing)
            reader.names = _true_names(connection, path)
            if text:
                reader.carry_nans()
            yield reader
        except duckdb.Error as error:
            raise FlowzooError(f"it cannot be read as Parquet: {reason(error)}.") from error


def _true_names(connection: duckdb.DuckDBPyConnection, path: Path) -> list[str]:
    """DuckDB renames one of x and X. The schema lists the root, then each column and its parts."""
    schema = connection.execute("SELECT name, num_children FROM parquet_schema(?)", [literal(path)])
    names, parts = [], 0
    for name, children in schema.fetchall()[1:]:
        if not parts:
            names.append(name)
        parts = max(parts - 1, 0) + (children or 0)
    return names


@contextmanager
def open_json(path: Path, options: Options) -> Iterator[TypedReader]:
    import duckdb

    source = "read_json($path, records = true, hive_partitioning = false, {})"
    with database() as (connection, scratch):
        copy = literal(utf8_copy(path, options.encoding, scratch))
        try:
            survey = "sample_size = -1, map_inference_threshold = -1, maximum_depth = 2"
            found = connection.execute("DESCRIBE FROM " + source.format(survey), {"path": copy})
            types = {name: _json_type(kind) for name, kind, *_ in found.fetchall()}
            keys = "SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects(?)"
            if {key for (key,) in connection.execute(keys, [copy]).fetchall()} != set(types):
                raise FlowzooError("a key is empty, or two differ only in case. Rename them.")
            source = source.format("columns = $types")
            parameters = {"path": copy, "types": types}
            # DuckDB takes whole numbers of 20 digits or more for floats.
            reader = TypedReader(
                connection, source, parameters, options.missing, (*_WIDE, "double")
            )
            large = {name: types[name] for i, name in enumerate(types) if i in reader.large}
            if long := _long_numbers(connection, source, copy, large):
                parameters["types"] = types | dict.fromkeys(long, JSON)
                reader = TypedReader(connection, source, parameters, options.missing)
                reader.floats |= {i for i, name in enumerate(types) if long.get(name) is False}
            yield reader
        except duckdb.Error as error:
            cause = reason(error).replace(f' in file "{copy}"', "").split(". Try ")[0]
            raise FlowzooError(
                f"it cannot be read as JSON Lines, one object on each line: {cause}."
            ) from error


def _json_type(found: str) -> str:
    """Dates stay strings, and nested values and mixed columns stay JSON."""
    if found in ("DOUBLE", "BIGINT", "UBIGINT", "BOOLEAN"):
        return found
    return "VARCHAR" if found.startswith(_JSON_STRINGS) and not is_json(found) else JSON


def _long_numbers(
    connection: duckdb.DuckDBPyConnection, source: str, path: str, types: dict[str, str]
) -> dict[str, bool]:
    """The columns of floats with a whole number too long for one, and whether all are whole."""
    floats = {name: "VARCHAR" for name, kind in types.items() if kind == "DOUBLE"}
    if not floats:
        return {}
    cells = [f"#{index + 1}" for index in range(len(floats))]
    terms = ", ".join(f"[{any_long(cell)}, {all_codes(cell)}]" for cell in cells)
    found = connection.execute(f"SELECT {terms} FROM {source}", {"path": path, "types": floats})
    facts = zip(floats, found.fetchall()[0], strict=True)
    return {name: whole for name, (long, whole) in facts if long}


class TypedReader:
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        source: str,
        parameters: dict,
        missing: list[str] | None,
        long_kinds: tuple[str, ...] = _WIDE,
    ) -> None:
        self.connection, self.source, self.parameters = connection, source, parameters
        self.missing = missing
        self.decimal: str | None = None
        columns = connection.execute(f"DESCRIBE FROM {source}", parameters).fetchall()
        self.names: list[str] | None = [name for name, *_ in columns]
        self.width = len(columns)
        self.types = [kind for _, kind, *_ in columns]
        self.kinds = [JSON if kind == JSON else connection.sqltype(kind).id for kind in self.types]
        self.carried = {
            i: self.types[i] for i in range(self.width) if self.kinds[i] not in _IN_PANDAS
        }
        wide = self._of(long_kinds)
        # Read as a float, the first number that is too long equals the last that is not.
        signs = {i: ">=" if self.kinds[i] == "double" else ">" for i in wide}
        terms = [
            f"max(#{i + 1}) {sign} {LARGEST_EXACT} OR -{LARGEST_EXACT} {sign} min(#{i + 1})"
            for i, sign in signs.items()
        ]
        self.length, *long = self._totals(["count(*)", *terms])
        self.large = set(compress(wide, long))
        self.floats = set(self._of((*_FLOATS, *_INTEGERS, *_WIDE))) - self.large

    def carry_nans(self) -> None:
        """pandas has one value for NaN and null, so `text` spells the columns that hold NaN."""
        floats = self._of(_FLOATS)
        _, *found = self._totals(["count(*)", *(f"bool_or(isnan(#{i + 1}))" for i in floats)])
        self.carried |= {index: self.types[index] for index in compress(floats, found)}

    def batches(self, request: Request) -> Iterator[Batch]:
        columns = range(self.width)
        values = [self._value(i, i in request.strings) for i in columns] if request.values else []
        text = [self._spelt(i) if i in self.carried else f"#{i + 1}" for i in columns]
        groups = [values, text if request.text else []]
        for batch in map(
            Batch._make, select(self.connection, groups, self.source, self.parameters, request.rows)
        ):
            for index in request.strings if request.values else ():
                batch.values[index] = as_strings(batch.values[index])
            yield batch._replace(values=without_marks(batch.values, self.missing))

    def _value(self, index: int, string: bool) -> str:
        cell = f"#{index + 1}"
        if self.kinds[index] in _FLOATS:  # float32 stays so, for its 0.1 to be known as 0.1
            return cell
        if index in self.floats and not string:
            return f"{cell}::DOUBLE"
        return (
            f"json_extract_string({cell}, '$')" if self.kinds[index] == JSON else self._spelt(index)
        )

    def _spelt(self, index: int) -> str:
        cell = f"#{index + 1}"
        nested = is_json(self.types[index]) and self.kinds[index] != JSON
        return f"to_json({cell})::VARCHAR" if nested else f"{cell}::VARCHAR"

    def _of(self, kinds: tuple[str, ...]) -> list[int]:
        return [index for index, kind in enumerate(self.kinds) if kind in kinds]

    def _totals(self, terms: list[str]) -> tuple:
        query = f"SELECT {', '.join(terms)} FROM {self.source}"
        return self.connection.execute(query, self.parameters).fetchall()[0]
