"""A cell that is not modelled comes out as it went in, and a filled one fits its column."""

import csv
import json
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from flowzoo.config.settings import DataSettings
from flowzoo.errors import FlowzooError
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import Layout
from flowzoo.tables.columns import Column
from flowzoo.tables.files import write_table
from flowzoo.tables.files.filling import filled_column
from flowzoo.tables.streaming import stream, with_filled

SEPARATORS = {".csv": ",", ".tsv": "\t"}
NAMED = [*SEPARATORS, ".parquet", ".jsonl"]
TRAPS = ["3,10", "007", "1.10", "1e3", "NA", "null", "?", "1" * 23, "1 234", "e\u0301", "[1]", "%s"]


def passed(source, ending, columns=None, value=9.0):
    """Copies a file as `fill` does, two rows at a time, with `value` in each gap."""
    codec, output = SpreadCodec(Layout(columns or [Column("x0")])), source.with_name("out" + ending)
    pieces = stream(source, codec, DataSettings(), output, 2)
    frames = (with_filled(p, codec, torch.full_like(p.rows.values, value)[:, None]) for p in pieces)
    write_table(frames, output)
    return output


def save(rows, path):
    """Writes (x0, note) without flowzoo."""
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps({"x0": x, "note": note}) + "\n" for x, note in rows))
    elif path.suffix == ".parquet":
        frame = pd.DataFrame(rows, columns=["x0", "note"]).astype({"note": "str"})
        duckdb.from_df(frame).write_parquet(str(path))
    elif path.suffix == ".xlsx":
        book = Workbook()
        for row in [("x0", "note"), *rows]:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=SEPARATORS[path.suffix]).writerows([("x0", "note"), *rows])
    return path


def load(path):
    """The rows, read without flowzoo."""
    if path.suffix == ".npy":
        return list(map(tuple, np.load(path).tolist()))
    if path.suffix == ".parquet":
        return duckdb.read_parquet(str(path)).fetchall()
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            return [tuple(json.loads(line).values()) for line in file]
        _, *rows = csv.reader(file, delimiter=SEPARATORS[path.suffix])
    return [(float(x), *(cell or None for cell in rest)) for x, *rest in rows]


words = st.text("aé0,;\"'\\\n{", min_size=1, max_size=5).map("z{}z".format)


@settings(max_examples=2)
@example([None, *TRAPS])
@given(st.lists(st.none() | st.sampled_from(TRAPS) | words, min_size=3, max_size=5))
def test_text_passes_between_all_formats(tmp_path_factory, notes):
    folder, rows = tmp_path_factory.mktemp("pairs"), [(i + 0.5, n) for i, n in enumerate(notes)]
    for source, ending in product([*NAMED, ".xlsx"], NAMED):
        assert load(passed(save(rows, folder / f"in{source}"), ending)) == rows, (source, ending)


@settings(max_examples=2)
@given(st.lists(st.floats(-1e100, 1e100), min_size=3, max_size=3))
def test_numbers_pass_to_and_from_arrays(tmp_path_factory, floats):
    folder, rows = tmp_path_factory.mktemp("arrays"), [(0.5, value) for value in floats]
    np.save(folder / "in.npy", rows)
    columns = [Column("x0"), Column("x1")]
    for ending in [*NAMED, ".npy"]:
        middle = passed(folder / "in.npy", ending, columns).rename(folder / f"middle{ending}")
        assert load(passed(middle, ".npy", columns)) == rows


def test_an_array_refuses_what_it_would_change(tmp_path):
    with pytest.raises(FlowzooError, match=f"would change {2**53 + 1} in column 'note'"):
        passed(save([(0.5, 2**53 + 1)], tmp_path / "in.csv"), ".npy")


TYPED = {
    "range(1536)": list(range(1536)),
    "{'a': 'x,\"', 'b': [NULL, 'NULL']}": {"a": 'x,"', "b": [None, "NULL"]},
    "MAP {'k': 1}": {"k": 1},
    f"{10**22 + 1}::DECIMAL(30, 0)": 10**22 + 1,
    ".5::DECIMAL(1, 1)": 0.5,
    "0.1::FLOAT": 0.1,
    "'inf'::DOUBLE": np.inf,
    "200::UTINYINT": 200,
    "true": True,
    "DATE '2024-01-02'": "2024-01-02",
    "TIMESTAMP_NS '2024-01-02 03:04:05.123456789'": "2024-01-02 03:04:05.123456789",
    "TIMESTAMPTZ '2024-01-02 03:00:00+02'": "2024-01-02 01:00:00+00",
    "'a\\xFF'::BLOB": "a\\xFF",
    """'{"a": 1}'::JSON""": {"a": 1},
}


def test_parquet_keeps_its_types(tmp_path):
    cells = [*TYPED, "'nan'::DOUBLE"]
    terms = ", ".join(f"CASE WHEN i = 2 THEN {cell} END AS c{n}" for n, cell in enumerate(cells))
    source = tmp_path / "in.parquet"
    duckdb.sql(f"SELECT i + .5::FLOAT AS x0, {terms} FROM range(3) t(i)").write_parquet(str(source))
    old, new = (duckdb.read_parquet(str(path)) for path in (source, passed(source, ".parquet")))
    assert (new.columns, new.types) == (old.columns, old.types)
    old, new = (table.project("COLUMNS(*)::VARCHAR").fetchall() for table in (old, new))
    assert new == old
    empty, _, full = load(passed(source, ".jsonl"))
    assert (set(empty[1:]), full[1:-1]) == ({None}, tuple(TYPED.values()))
    assert np.isnan(full[-1])
    assert list(map(json.loads, load(passed(source, ".csv"))[2][1:5])) == list(TYPED.values())[:4]


def test_json_keeps_its_values(tmp_path):
    rows = [
        (0.5, {"a": [1, {"b": None, "B": 2}]}, 10**22 + 1, 1, "2024-01-02T03:04:05Z", 2**53 + 1),
        (1.5, {"c": "é"}, 3, "1", "2024-01-03T03:04:05Z", 0.5),
        (2.5, None, None, [True], None, None),
    ]
    lines = (json.dumps(dict(zip(["x0", *"abcde"], row, strict=True))) + "\n" for row in rows)
    (source := tmp_path / "in.jsonl").write_text("".join(lines))
    assert load(passed(source, ".jsonl")) == rows
    assert load(passed(passed(source, ".parquet"), ".jsonl")) == rows
    assert load(passed(source, ".csv"))[0][2:] == tuple(map(str, rows[0][2:]))


@pytest.mark.parametrize("title", ["", "Survey\n\n"])
def test_a_row_of_empty_cells_is_filled(tmp_path, title):
    (tmp_path / "in.csv").write_text(title + "x0,note\n,\n1.5,a\n\n2.5,b\n,\n")
    assert load(passed(tmp_path / "in.csv", ".csv")) == [
        (9, None),
        (1.5, "a"),
        (2.5, "b"),
        (9, None),
    ]


def test_only_the_models_numbers_lose_their_decimal_commas(tmp_path):
    (tmp_path / "in.csv").write_text("x0;note\n1.000;3,10\n1.000;3,1\n1.234,5;\n")
    assert load(passed(tmp_path / "in.csv", ".csv")) == [
        (1000, "3,10"),
        (1000, "3,1"),
        (1234.5, None),
    ]


@pytest.mark.parametrize(
    ("kind", "levels", "value", "expected"),
    [
        ("FLOAT", [], 2.5, "2.5"),
        ("DECIMAL(5,2)", [], 2.5, "2.50"),
        ("TINYINT", ["3", "7"], 1, "7"),
        ("BIGINT", ["3", str(2**60 + 1)], 1, str(2**60 + 1)),
        ("BOOLEAN", [False, True], 1, "true"),
        ("DATE", ["2024-01-02", "2024-01-03"], 1, "2024-01-03"),
        ("JSON", ["a", "b"], 1, '"b"'),
    ],
)
def test_a_filled_column_keeps_its_type(tmp_path, kind, levels, value, expected):
    duckdb.sql(f"SELECT NULL::{kind} AS x0").write_parquet(str(source := tmp_path / "in.parquet"))
    column = Column("x0", "category" if levels else "continuous", levels=levels)
    table = duckdb.read_parquet(str(passed(source, ".parquet", [column], value)))
    assert table.project("typeof(x0), x0::VARCHAR").fetchall() == [(kind, expected)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (pd.array([1, None], dtype="Int8"), pd.array([None, 300], dtype="Int64"), [1, 300]),
        (pd.array([1, None], dtype="Int8"), [np.nan, 2.5], [1, 2.5]),
        (["a", ""], pd.to_datetime([None, "2024-01-02"]), ["a", "2024-01-02"]),
        (["a", ""], pd.Categorical([None, 7]), ["a", "7"]),
        (["a", ""], np.array([np.nan, 0.1], np.float32), ["a", "0.1"]),
    ],
)
def test_new_cells_of_any_dtype(old, new, expected):
    gaps = np.array([False, True])
    assert filled_column(pd.Series(old), pd.Series(new), gaps, None).tolist() == expected
