"""Empty means empty, and nothing else does."""

import pandas as pd
import pytest

from flowzoo.config.overrides import parse_overrides
from flowzoo.config.recipes import data_settings
from flowzoo.errors import FlowzooError
from flowzoo.tables.files import numbers, read_table, write_table
from flowzoo.tables.rows import get_frame


def empty_cells(folder, cells, **options):
    """Which of a column's cells are read as empty."""
    (folder / "t.csv").write_text("n,c\n" + "".join(f"0.5,{cell}\n" for cell in cells))
    found = read_table(folder / "t.csv", **options)["c"]
    return {cell for cell, empty in zip(cells, found.isna(), strict=True) if empty}


@pytest.mark.parametrize(
    ("cells", "empty"),
    [
        (["1.5", "NA", " ?", "null"], {"NA", " ?", "null"}),
        (["007", "NA", "?"], {"NA", "?"}),
        (["2024-01-02", "NA", "?"], {"NA", "?"}),
        (["male", "female", "NA"], {"NA"}),
        (["M", "F", "NA"], {"NA"}),
        (["EU", "Other", "NA", "N/A"], {"N/A"}),
        (["APAC", "EMEA", "NA"], set()),
        (["Europe", "NA", ""], {""}),
        (["yes", "no", "?"], set()),
        (["NA"] * 3000 + ["EU"], set()),
        (["EU"] * 3000 + ["NA"], set()),
    ],
)
def test_a_mark_that_may_be_a_label_is_kept(tmp_path, cells, empty):
    assert empty_cells(tmp_path, cells) == empty


def test_known_labels_settle_it(tmp_path):
    cells = ["NA", "null", ""]
    assert empty_cells(tmp_path, cells, strings={"c": ["Asia", "NA", "null"]}) == {""}
    assert empty_cells(tmp_path, cells, strings={"c": ["EU", "SA"]}) == {"null", ""}
    assert empty_cells(tmp_path, cells, strings={"c": ["male", "female"]}) == set(cells)


@pytest.mark.parametrize(
    ("cells", "marks", "empty"),
    [
        (["EU", "NA", "?", "null", ""], ["NA", "?"], {"NA", "?", ""}),
        (["male", "NA", ""], [], {""}),
        (
            ["don't_know", "-", "-999.0", "1"],
            ["don't_know", "-", "-999"],
            {"don't_know", "-", "-999.0"},
        ),
    ],
)
def test_the_users_marks_replace_the_usual_ones(tmp_path, cells, marks, empty):
    assert empty_cells(tmp_path, cells, missing=marks) == empty


def test_a_mark_that_the_user_left_out_is_a_stray_word(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n2\nNA\n")
    with pytest.raises(FlowzooError, match=r"row 3 has 'NA'.*data\.missing"):
        numbers(read_table(tmp_path / "t.csv", missing=["?"]), "t")


@pytest.mark.parametrize("ending", [".parquet", ".jsonl", None])
def test_among_typed_cells_only_a_null_is_empty(tmp_path, ending):
    data = pd.DataFrame({"c": ["NA", "null", "?", "", None], "n": [1, 2, 3, -999, 5]})
    if ending:
        write_table([data], data := tmp_path / f"t{ending}")
    for words, labels, count in [([], [4], 5), (["data.missing=?,NA,-999"], [0, 2, 4], 4)]:
        frame = get_frame(data, data_settings({}, parse_overrides(words)), ["c"])
        assert (list(frame.index[frame["c"].isna()]), frame["n"].count()) == (labels, count)


@pytest.mark.parametrize(
    ("text", "marks"),
    [("?,NA", ["?", "NA"]), ("[null, ${x}]", ["null", "${x}"]), ("", []), ("null", None)],
)
def test_marks_on_the_command_line(text, marks):
    assert data_settings({}, parse_overrides([f"data.missing={text}"])).missing == marks
