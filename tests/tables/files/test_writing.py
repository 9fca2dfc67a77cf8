import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowzoo.errors import FlowzooError
from flowzoo.tables.files import read_table, write_table

ENDINGS = [".csv", ".TSV", ".parquet", ".jsonl", ".npy"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_floats_come_back_exactly(tmp_path, ending):
    values = np.random.default_rng(0).normal(size=(30, 2)) * np.logspace(-30, 30, 30)[:, None]
    values[:3] = [[-np.inf, np.nan], [np.nan, np.nan], [5e-324, np.inf]]
    frame = pd.DataFrame({"a": values[:, 0], "b": values[:, 1].astype(np.float32)})
    path = tmp_path / "k=1" / f"it's [a]*{ending}"
    write_table([frame[:0], frame[:7], frame[7:]], path)
    found = read_table(path).set_axis(["a", "b"], axis=1).astype({"b": np.float32})
    pd.testing.assert_frame_equal(found, frame, check_exact=True)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("ending", ENDINGS[:-1])
def test_text_and_names_come_back(tmp_path, ending):
    name = '=a "b"; c.d'
    words = [None, "=1+1", 'x, "y"\nz', "é"]
    chunks = [pd.DataFrame({name: [word], "n": [1]}) for word in words]
    write_table(chunks, tmp_path / f"t{ending}")
    frame = read_table(tmp_path / f"t{ending}")
    assert list(frame) == [name, "n"]
    assert frame[name].fillna("absent").tolist() == ["absent", *words[1:]]


def test_formulas_stay_text_and_numbers_stay_numbers(capsys):
    words = ["=A1", "+x", "@b", "-1+2", "\t=c", "-3.5e2", "-1,5", "007", "-"]
    write_table([pd.DataFrame({"=n": words})], None)
    written = ["'=n", "'=A1", "'+x", "'@b", "'-1+2", "'\t=c", "-3.5e2", '"-1,5"', "007", "-"]
    assert capsys.readouterr().out.splitlines() == written


def test_csv_streams(capsys):
    def chunks():
        yield pd.DataFrame({"a": [1], "b": [0.5]})
        assert capsys.readouterr().out == "a,b\n1,0.5\n"
        yield pd.DataFrame({"a": [2], "b": [np.nan]})

    write_table(chunks(), None)
    assert capsys.readouterr().out == "2,\n"


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".npy"])
def test_an_empty_frame_keeps_its_columns(tmp_path, ending):
    write_table([pd.DataFrame({"a": [], "b": []})], tmp_path / f"t{ending}")
    assert read_table(tmp_path / f"t{ending}").shape == (0, 2)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failure_leaves_the_old_file(tmp_path, ending):
    def chunks():
        yield pd.DataFrame({"a": [1.0]})
        raise KeyboardInterrupt

    path = tmp_path / f"t{ending}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(chunks(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_refusals(tmp_path):
    chunks = iter([pd.DataFrame({"kind": ["fox"], "Kind": [1]})])
    with pytest.raises(FlowzooError, match=r"Unknown file ending '\.xlsx'"):
        write_table(chunks, tmp_path / "t.xlsx")
    frame = next(chunks)
    with pytest.raises(FlowzooError, match="numbers only, but column 'kind'"):
        write_table([frame], tmp_path / "t.npy")
    with pytest.raises(FlowzooError, match="differ only in case"):
        write_table([frame], tmp_path / "t.parquet")


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.text("ab ,;\t\"'\r\né07", max_size=6), min_size=1, max_size=5))
def test_any_text_passes_through(tmp_path_factory, words):
    path = tmp_path_factory.mktemp("text") / "t.csv"
    write_table([pd.DataFrame({"note": words, "n": 0.5})], path)
    assert read_table(path, text=True, header=True)["note"].tolist() == words


@pytest.mark.parametrize("ending", ENDINGS[:-1])
def test_nullable_integers_stay_whole(tmp_path, ending):
    cells = [None, 7, 2**60 + 1]
    chunks = [pd.DataFrame({"n": pd.array([cell], dtype="Int64"), "x": 0.5}) for cell in cells]
    write_table(chunks, tmp_path / f"t{ending}")
    written = read_table(tmp_path / f"t{ending}", text=True)["n"].tolist()
    assert list(map(str, written[1:])) == ["7", str(2**60 + 1)]
    assert read_table(tmp_path / f"t{ending}")["n"].fillna("").tolist() == ["", "7", str(2**60 + 1)]


@pytest.mark.parametrize("ending", [".csv", ".tsv"])
def test_numbers_read_back_exactly_however_they_are_chunked(tmp_path, ending):
    values = np.random.default_rng(0).normal(size=70) * np.logspace(-35, 34, 70)
    values[:7] = [np.nan, -np.inf, np.inf, 5e-324, -0.0, 3, 1e16]
    frame = pd.DataFrame({"a": values, "b": values.astype(np.float32), "c": "=x,y", "d": values})
    frame.loc[0, "c"] = None
    write_table([frame], tmp_path / f"small{ending}")
    write_table([frame[:1], frame[:0], frame[1:]], tmp_path / f"large{ending}")
    assert (tmp_path / f"large{ending}").read_text() == (tmp_path / f"small{ending}").read_text()
    np.testing.assert_array_equal(read_table(tmp_path / f"large{ending}")["a"], values)


@pytest.mark.parametrize("word", ["=A1", "+x", "@b", "-1+2", "\t=c", "-1e"])
def test_a_lone_formula_among_numbers_stays_text(capsys, word):
    write_table([pd.DataFrame({"n": ["-1.5", word, "2"]})], None)
    assert capsys.readouterr().out == f"n\n-1.5\n'{word}\n2\n"


@pytest.mark.parametrize("ending", ENDINGS[:-1])
def test_every_dtype_is_written_as_its_values(tmp_path, ending):
    when = pd.to_datetime(["2024-03-01 12:30", None])
    columns = [
        (when.normalize(), "2024-03-01"),
        (when.tz_localize("UTC"), "2024-03-01 12:30:00+00"),
        (pd.Categorical([7, None]), "7"),
        (pd.Categorical(["=a", None]), "=a"),
        (pd.array([0.1, None], dtype="Float32"), "0.1"),
        (np.array([0.1, np.nan], dtype=np.float32), "0.1"),
        (pd.array([True, None], dtype="boolean"), "true"),
    ]
    frame = pd.DataFrame(dict(enumerate(cells for cells, _ in columns)))
    write_table([frame[1:], frame[:1]], tmp_path / f"t{ending}")
    found = read_table(tmp_path / f"t{ending}", header=True, strings=list("0123456"))
    assert list(found) == list("0123456")
    assert found.iloc[0].isna().all()
    for cell, (_, start) in zip(found.iloc[1], columns, strict=True):
        assert cell.lower() in (start, start + ":00", start + " 00:00:00")


def test_a_closed_pipe_ends_quietly():
    code = """
import sys, pandas as pd
from flowzoo.tables.files import write_table
chunk = pd.DataFrame({name: [0.5] * 1000 for name in "abcdefghij"})
write_table([chunk], None)
chunks = iter([chunk] * 100)
write_table(chunks, None)
assert list(chunks)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        lines = [process.stdout.readline() for _ in range(1002)]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert lines[0] == lines[-1] == b"a,b,c,d,e,f,g,h,i,j\n"
