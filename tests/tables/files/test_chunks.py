import gzip
import weakref

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from flowzoo.errors import FlowzooError
from flowzoo.tables.files import numbers, read_chunks, read_table, write_table
from flowzoo.tables.files import reading as tables

ROWS = 5000  # more than two of DuckDB's vectors
BODY = "".join(f"{row}.5,{'' if row < 3000 else 'fox'},00{row % 3}\n" for row in range(1, ROWS))
CLEAN = "mass,kind,code\n0.5,wolf,NA\n" + BODY
MESSY = {
    "clean": CLEAN,
    "title": "Survey\n\n" + CLEAN,
    "padded": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "blank rows": CLEAN.replace("002\n", "002\n,,\n\n"),
    "untidy far down": CLEAN.replace("\n4900.5", "\n  \r\n4900.5"),
    "two lines in a cell": CLEAN.replace("fox", '"red\nfox"'),
    "no header": CLEAN.split("\n", 1)[1],
}


def save(folder, content, name="t.csv"):
    path = folder / name
    path.write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    return path


def check_chunks(path, rows, **options):
    values, text = read_table(path, **options), read_table(path, text=True, **options)
    chunks = list(read_chunks(path, rows=rows, **options))
    assert len(values) == ROWS
    assert [chunk.first_row for chunk in chunks] == list(range(0, ROWS, rows))
    for chunk in chunks:
        part = slice(chunk.first_row, chunk.first_row + rows)
        assert_frame_equal(chunk.values, values[part].reset_index(drop=True), check_exact=True)
        assert_frame_equal(chunk.text, text[part].reset_index(drop=True), check_exact=True)
        assert chunk.values.attrs == chunk.text.attrs == values.attrs
        assert chunk.share == min(part.stop / ROWS, 1)
    return values


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_CELLS", 1)


@pytest.mark.parametrize("content", MESSY.values(), ids=MESSY)
def test_chunks_of_messy_files_equal_the_whole(tmp_path, content):
    values = check_chunks(save(tmp_path, content), 1500)
    np.testing.assert_array_equal(values.iloc[:, 0], np.arange(ROWS) + 0.5)


@pytest.mark.parametrize("rows", [1000, 2048, 3000, 65536])
def test_chunks_of_any_size(tmp_path, rows):
    values = check_chunks(save(tmp_path, CLEAN, "t.csv.gz"), rows, strings=["code", "absent"])
    assert values["code"][:3].fillna("missing").tolist() == ["missing", "001", "002"]


@pytest.mark.parametrize("ending", [".parquet", ".jsonl"])
def test_chunks_of_typed_files_equal_the_whole(tmp_path, ending):
    frame = read_table(save(tmp_path, CLEAN)).assign(n=2**60 + 1, flag=True, pad=" a ")
    path = tmp_path / f"t{ending}"
    write_table([frame], path)
    assert_frame_equal(check_chunks(path, 1500).iloc[:, :3], frame.iloc[:, :3])
    values = check_chunks(path, 1500, strings=list(frame)).fillna("missing")
    assert values.loc[1].tolist() == ["1.5", "missing", "001", str(2**60 + 1), "true", "a"]
    assert values["code"][0] == "missing"


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "F"), (">i2", "C")])
def test_chunks_of_arrays_equal_the_whole(tmp_path, dtype, order):
    array = np.arange(2 * ROWS).reshape(ROWS, 2).astype(dtype, order=order)
    np.save(tmp_path / "t.npy", array)
    values = check_chunks(tmp_path / "t.npy", 1500, strings=["x1"])
    np.testing.assert_array_equal(values["x0"], array[:, 0])
    assert values["x0"].dtype == (np.float32 if dtype == "f4" else np.float64)
    assert values["x1"][:2].tolist() == ["1", "3"]


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".npy"])
def test_no_rows_give_one_empty_chunk(tmp_path, ending):
    write_table([pd.DataFrame({"x0": [], "x1": []})], tmp_path / f"t{ending}")
    (chunk,) = read_chunks(tmp_path / f"t{ending}", strings=["x1"])
    assert list(chunk.values) == list(chunk.text) == ["x0", "x1"]
    assert (len(chunk.values), len(chunk.text), chunk.first_row, chunk.share) == (0, 0, 0, 1)


def test_a_late_word_is_reported_with_its_row_in_the_file(tmp_path):
    path = save(tmp_path, MESSY["decimal commas"].replace("4000,5", " oops"))
    *clean, stray, last = read_chunks(path, rows=900)
    assert all(chunk.values["mass"].dtype == np.float64 for chunk in [*clean, last])
    assert stray.values["mass"].tolist() == read_table(path)["mass"][3600:4500].tolist()
    with pytest.raises(FlowzooError, match=r"row 4001 has 'oops'.*data\.kinds\.mass=category"):
        numbers(stray.values[["mass"]], "t.csv", stray.first_row)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN + "1,2\n", "t.csv", "line 5002 has 2 cell"),
        ("a,a\n1,2\n", "t.csv", "2 columns are named 'a'"),
        ('{"a": 1}\n{"a": \n', "t.jsonl", "it cannot be read as JSON Lines"),
        ("a\n1\n", "t.parquet", "it cannot be read as Parquet"),
    ],
    ids=["ragged", "names", "json", "parquet"],
)
def test_chunks_have_the_same_errors(tmp_path, content, name, message):
    with pytest.raises(FlowzooError, match=f"{name}: {message}"):
        list(read_chunks(save(tmp_path, content, name)))


def test_a_file_that_shrinks_is_an_error(tmp_path):
    np.save(tmp_path / "t.npy", np.arange(6))
    chunks = read_chunks(tmp_path / "t.npy", rows=2)
    next(chunks)
    np.save(tmp_path / "t.npy", np.arange(3))
    with pytest.raises(FlowzooError, match="changed while it was read"):
        list(chunks)


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".jsonl", ".npy"])
def test_popping_a_column_frees_it(tmp_path, ending):
    write_table([pd.DataFrame(np.eye(3)).add_prefix("x")], tmp_path / f"t{ending}")
    frame = read_table(tmp_path / f"t{ending}")
    memory = frame["x1"].to_numpy()
    while memory.base is not None:
        memory = memory.base
    assert memory.tolist() == [0, 1, 0]
    memory = weakref.ref(memory)
    frame.pop("x1")
    assert memory() is None


def test_equal_words_share_a_string(tmp_path):
    words = read_table(save(tmp_path, CLEAN))["kind"].dropna()
    assert len(words) == 2001
    assert len(set(map(id, words.tolist()))) < 10
