import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowzoo.errors import FlowzooError
from flowzoo.tables.files import holds_numbers, numbers, read_table

CLEAN = "mass,depth,kind\n1.5,-20,red fox\n2.25,NA,wolf\n0.125,4,wolf\n"
EXPECTED = {
    "mass": [1.5, 2.25, 0.125],
    "depth": [-20.0, None, 4.0],
    "kind": ["red fox", "wolf", "wolf"],
}
LONG = "a,b\n" + "1.5,2\n" * 1200  # past the lines from which the layout is worked out


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


DIALECTS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "aligned": '  mass depth\tkind\n 1.5  -20 "red fox"\n2.25   NA  wolf \n0.125 4 wolf\n',
    "spaces after separators": CLEAN.replace("red fox", ' "red fox"').replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below": CLEAN.replace("\n", ",\n").replace("kind,", "kind"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n   \n"),
    "separators alone": CLEAN + ",,\n" * 9,
    "title": "Survey of 2024, north\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-05-01,\nRows,3,\n\n" + CLEAN,
    "comments": "# one\n# two, three, four\n" + CLEAN,
}


@pytest.mark.parametrize("content", DIALECTS.values(), ids=DIALECTS)
def test_dialects_give_the_clean_result(read, content):
    frame = read(content)
    assert cells(frame) == EXPECTED
    assert frame["depth"].dtype == np.float64
    assert frame.attrs["named"]
    verbatim = read(content, text=True)
    assert list(verbatim) == list(EXPECTED)
    assert verbatim["depth"].tolist() == ["-20", "NA", "4"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1 2.5\n3 inf\n", {}, {"x0": [1, 3], "x1": [2.5, np.inf]}),
        ("0,5 1,25\n2,5 3,75\n", {}, {"x0": [0.5, 2.5], "x1": [1.25, 3.75]}),
        ("1.5\n\n \n-2\n", {}, {"x0": [1.5, -2]}),
        ("Title,,\n,,\n1,−2,3\n", {}, {"x0": [1], "x1": [-2], "x2": [3]}),
        ("sep=,\n1.5\n2\n", {}, {"x0": [1.5, 2]}),
        ("1.5,g\n2.5,h\n", {}, {"x0": [1.5, 2.5], "x1": ["g", "h"]}),
        ("# a b\n1 2\n3 4\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ('bill length\n1.5\n""\n2\n', {}, {"bill length": [1.5, None, 2]}),
        ("kind\nred fox\ngrey wolf\n", {}, {"kind": ["red fox", "grey wolf"]}),
        (",a\n0,5\n1,7\n", {}, {"x0": [0, 1], "a": [5, 7]}),
        ("a,b\n1,2\nNA,NA\n3,\n", {}, {"a": [1, None, 3], "b": [2, None, None]}),
        ("a,A\n2024_01,1\n", {}, {"a": ["2024_01"], "A": [1]}),
        ("a,b\n", {}, {"a": [], "b": []}),
        ("a;b\n1.234,5;1.000\n", {}, {"a": [1234.5], "b": [1000]}),
        ('a,b\n"1,5",-2.25\n', {}, {"a": [1.5], "b": [-2.25]}),
        ("a,b\n1 234,5\n12 345 678.5,6\n", {}, {"a": [1234, 12345678.5], "b": [5, 6]}),
        ("a;b\n1\u202f234,567;-1\u00a0000\n", {}, {"a": [1234.567], "b": [-1000]}),
        ("a\n1 234\n12 345\n", {}, {"a": [1234, 12345]}),
        ("a b\n1 234\n2 345\n", {}, {"a": [1, 2], "b": [234, 345]}),
        ('a,b\n0.5,"3,1"\n1.125,"3,2"\n', {}, {"a": [0.5, 1.125], "b": [3.1, 3.2]}),
        ("a;b\n1,234;2\n", {"decimal": ","}, {"a": [1.234], "b": [2]}),
        ("a;b\n1,234;2\n", {"decimal": "."}, {"a": [1234], "b": [2]}),
        ("x\n1,5\n2,05\n", {"decimal": ","}, {"x": [1.5, 2.05]}),
        ("0,1\n.5,.25\n", {"header": True}, {"0": [0.5], "1": [0.25]}),
        ("a,b\nc,d\n", {"header": False}, {"x0": ["a", "c"], "x1": ["b", "d"]}),
        ("g,h\na,b\n1,2\n3,4\n", {"skip": 1}, {"a": [1, 3], "b": [2, 4]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("é,b\n1,ü\n".encode("latin-1"), {"encoding": "latin-1"}, {"é": [1], "b": ["ü"]}),
        ("é,b\n1,ü\n".encode("utf-16"), {"encoding": "utf-16"}, {"é": [1], "b": ["ü"]}),
    ],
)
def test_layouts(read, content, options, expected):
    frame = read(content, **options)
    assert cells(frame) == expected
    assert frame.attrs["named"] == any(not name[1:].isdigit() for name in expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,234;2\n", "'1,234' on line 2.*data.decimal"),
        ("a;b\n1,5;1.234\n", "'1.234' on line 2.*data.decimal"),
        ("x\n1,5\n2,5\n", "line 2.*data.decimal"),
        ("1.5,oops,3\n1,2,3\n4,5,6\n", "line 1.*data.header"),
        ("0,1\n0.5,0.25\n1.5,2.5\n", "line 1.*data.header"),
        ("g,h\na,b\n1,2\n3,4\n", "line 2.*data.skip=1"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 cell"),
        ("a,b\n1,2,3\n4,5,6\n", "line 1 has 2 cell"),
        ("a b\n1 2 3\n4 5 6\n", "line 1 has 2 cell"),
        ("1 2 3\n4  6\n7 8 9\n", "line 2 has 2 cell"),
        (LONG + "1,2,3\n", "line 1202 has 3 cell"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3 has a quote"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        ("", "empty"),
        (" \n\n", "empty"),
        (b"a,b\n1,\xe9\n", "data.encoding=latin-1"),
        (LONG.encode() + b"1,2\n" * 9000 + b"1,\xe9\n", "data.encoding"),
        (b"\0\1\2\3", "not utf-8 text"),
        (b"PK\x03\x04", "Excel"),
        ("1," * 5001 + "1\n", "limit is 5,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_faulty_and_ambiguous_files_get_a_message(read, content, message):
    with pytest.raises(FlowzooError, match=message):
        read(content)


@pytest.mark.parametrize("end", ["", "\n", "\n\n"])
def test_a_last_line_over_the_limit_is_an_error(read, end):
    with pytest.raises(FlowzooError, match="line 1202 is past the limit"):
        read(LONG + "1," + "y" * (17 << 20) + end)


def test_paths_and_options_that_cannot_work(read, tmp_path):
    with pytest.raises(FlowzooError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(FlowzooError, match="no such file"):
        read_table(tmp_path / "absent.csv")
    for option in ("encoding", "separator", "decimal", "header", "skip", "missing"):
        with pytest.raises(FlowzooError, match=f"data.{option}"):
            read(CLEAN, **{option: "wrong"})


def test_a_path_is_never_a_pattern_or_a_partition(read):
    read("z\n9\n", "k=1/it's 1.csv")
    read("z\n9\n", "k=1/it's [1]x.csv")
    assert cells(read(CLEAN, "k=1/it's [1]*.csv")) == EXPECTED


def test_gzip(read):
    assert cells(read(gzip.compress(CLEAN.encode()), "T.CSV.GZ")) == EXPECTED
    with pytest.raises(FlowzooError, match="Cannot read"):
        read(gzip.compress(LONG.encode() * 50)[:-20], "t.csv.gz")


@pytest.mark.parametrize("tail", [",\n", "  \n", "\r\n", ",,,,\n"])
def test_blank_rows_far_down(read, tail):
    frame = read(LONG + tail + "3, 4 \n")
    assert frame.shape == (1201, 2)
    assert frame.iloc[-1].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("content", "row"),
    [("a,b\n1,2\n3,oops\n5,6\n", 2), ("a;b\n1;2,5\n3;oops\n5;6,5\n", 2), (LONG + "1,oops\n", 1201)],
    ids=["near", "decimal commas", "far"],
)
def test_a_stray_word_is_reported_with_its_row(read, content, row):
    frame = read(content)
    assert frame["a"].dtype == np.float64
    assert holds_numbers(frame["b"])
    with pytest.raises(FlowzooError, match=f"my.csv: column 'b'.* row {row} has 'oops'"):
        numbers(frame, "my.csv")


def test_text_keeps_cells_as_written(read):
    frame = read('id,big,note\n007,9223372036854775807," a "\n010,1e3,\n', text=True)
    assert frame.to_numpy().tolist() == [["007", "9223372036854775807", " a "], ["010", "1e3", ""]]


def test_json_lines(read):
    content = '{"a": 1, "b": "2024-01-02T03:04:05Z"}\n\n{"c": 9007199254740993, "a": 2.5}\n'
    assert cells(read(content, "t.JSONL")) == {
        "a": [1, 2.5],
        "b": ["2024-01-02T03:04:05Z", None],
        "c": [None, "9007199254740993"],
    }
    assert read(content, "t.jsonl", text=True)["c"][1] == 9007199254740993
    with pytest.raises(FlowzooError, match="row 2 has 'oops'"):
        numbers(read('{"a": 1}\n{"a": "oops"}\n', "t.jsonl"), "t")
    with pytest.raises(FlowzooError, match="JSON Lines"):
        read('{"a": 1}\n{"a": \n{"a": 3}\n', "t.jsonl")


def test_arrays(read, tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([3, 4], dtype=">i2"))
    assert cells(read_table(path)) == {"x0": [3, 4]}
    assert not read_table(path).attrs["named"]
    for array, message in [(np.zeros((2, 2, 2)), "shape"), (np.array([{}]), "pickled")]:
        np.save(path, array)
        with pytest.raises(FlowzooError, match=message):
            read_table(path)
    with pytest.raises(FlowzooError, match="Parquet"):
        read(CLEAN, "t.parquet")


def test_numbers_takes_every_numeric_dtype():
    frame = pd.DataFrame(
        {
            0: [True, False],
            ("a", 1): pd.array([2, None], dtype="Int64"),
            "flag": pd.array([None, True], dtype="boolean"),
            "level": pd.Categorical([3, 5]),
            "mixed": np.array([True, " −inf "], dtype=object),
            "none": [None, None],
            "spaced": ["1 234.5", ""],
        }
    )
    expected = [[1, 2, np.nan, 3, 1, np.nan, 1234.5], [0, np.nan, 1, 5, -np.inf, np.nan, np.nan]]
    np.testing.assert_array_equal(numbers(frame, "frame"), expected)


@pytest.mark.parametrize(
    ("column", "kind"), [(["a", "b", "3"], "text"), (pd.to_datetime(["2024-01-01"]), "dates")]
)
def test_numbers_offers_to_drop_other_columns(column, kind):
    with pytest.raises(FlowzooError, match=f"holds {kind}.*--drop when"):
        numbers(pd.DataFrame({"when": column}), "frame")


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False)] * 3), min_size=2, max_size=6),
    separator=st.sampled_from([",", ", ", ";", "\t", " ", "   ", " | "]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n \n"]),
    title=st.sampled_from(["", "Results of the run\n\n"]),
    named=st.booleans(),
)
def test_any_dialect_gives_the_same_floats(tmp_path_factory, rows, separator, end, title, named):
    lines = [("a", "b", "c")] * named + [map(repr, row) for row in rows]
    path = tmp_path_factory.mktemp("dialect") / "t.txt"
    path.write_text(title + "".join(separator.join(line) + end for line in lines), newline="")
    frame = read_table(path)
    assert frame.attrs["named"] == named
    np.testing.assert_array_equal(frame.to_numpy(), rows)


def test_importing_is_light():
    code = (
        "import sys, flowzoo.tables.files, flowzoo.images.files;"
        "assert not {'torch', 'pandas', 'duckdb', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
