from datetime import date

import pytest
from openpyxl import Workbook

from flowzoo.errors import FlowzooError
from flowzoo.tables.files import read_table


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_cover_and_a_hidden_sheet_are_passed_over(tmp_path, decimal):
    book = Workbook()
    book.active.append(["secret"] * 20)
    book.create_sheet().append(["Cover"])
    sheet = book.create_sheet()
    book.active.sheet_state, book.active = "hidden", 1
    for row in [
        ["Survey"],
        [],
        ["mass", "n", "code", "day", "note"],
        [1.234, 7, "007", date(2024, 1, 2), 'a, "b"'],
        ["#N/A", None, "010", None, "é"],
    ]:
        sheet.append(row)
    book.save(tmp_path / "t.XLSX")
    assert read_table(tmp_path / "t.XLSX", decimal=decimal).astype(object).fillna("").to_dict(
        "list"
    ) == {
        "mass": [1.234, ""],
        "n": [7, ""],
        "code": ["007", "010"],
        "day": ["2024-01-02", ""],
        "note": ['a, "b"', "é"],
    }


def test_numbers_typed_as_text_beside_true_ones(tmp_path):
    book = Workbook()
    for row in [["typed", "true"], ["1.234,5", 1.234], ["1.200", 2.125]]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    assert read_table(path).to_dict("list") == {"typed": [1234.5, 1200], "true": [1.234, 2.125]}
    book.copy_worksheet(book.active)
    book.save(path)
    with pytest.raises(FlowzooError, match="'Sheet', 'Sheet Copy' could each be the table"):
        read_table(path)


def test_an_empty_or_damaged_workbook_gets_a_message(tmp_path):
    Workbook().save(path := tmp_path / "t.xlsx")
    with pytest.raises(FlowzooError, match="empty"):
        read_table(path)
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(FlowzooError, match="cannot be read as an Excel workbook"):
        read_table(path)
