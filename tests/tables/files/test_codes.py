"""Digits that a float would spoil are read as strings."""

import duckdb
import numpy as np
import pytest

from flowzoo.tables.files import numbers, read_chunks, read_table

ABOVE = 3000  # rows, more than the layout is worked out from


@pytest.mark.parametrize("cell", ["007", " 01234 ", str(2**53 + 1), str(-(2**53) - 1), "9" * 50])
def test_one_code_far_down_makes_strings_of_its_column(tmp_path, cell):
    path = tmp_path / "t.csv"
    path.write_text("code,n\n" + "12,0\n" * ABOVE + f"NA,-1\n{cell},{2**53}\n")
    frame = read_table(path)
    assert frame["code"].fillna("").tolist() == ["12"] * ABOVE + ["", cell.strip()]
    assert frame["n"].dtype == np.float64
    assert next(read_chunks(path, rows=2)).values["code"].tolist() == ["12", "12"]
    assert numbers(frame, "t")[-1, 0] == float(cell)


def test_a_leading_zero_among_other_numbers_is_a_number(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b,c\n" + f"07,07,{10**20}\n" * ABOVE + "0.5,-3,0.5\n")
    assert read_table(path)[-2:].to_numpy().tolist() == [[7, 7, 1e20], [0.5, -3, 0.5]]


@pytest.mark.parametrize("kind", ["BIGINT", "UBIGINT", "DECIMAL(30, 0)"])
def test_long_numbers_in_parquet(tmp_path, kind):
    rows = f"SELECT unnest([1, {2**53 + 1}])::{kind} AS long, 5::{kind} AS short"
    duckdb.sql(rows).write_parquet(str(tmp_path / "t.parquet"))
    found = read_table(tmp_path / "t.parquet").to_dict("list")
    assert found == {"long": ["1", str(2**53 + 1)], "short": [5, 5]}


@pytest.mark.parametrize("long", [-(2**53) - 1, 2**63 + 1, 10**22 + 1, 10**50 + 1])
def test_long_numbers_in_json(tmp_path, long):
    (tmp_path / "t.jsonl").write_text(f'{{"a": -1, "b": 1e30}}\n{{"a": {long}, "b": 2}}\n')
    found = read_table(tmp_path / "t.jsonl").to_dict("list")
    assert found == {"a": ["-1", str(long)], "b": [1e30, 2]}


def test_long_numbers_in_an_array(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[2**53 + 1, 2]]))
    assert read_table(tmp_path / "t.npy").to_dict("list") == {"x0": [str(2**53 + 1)], "x1": [2]}
