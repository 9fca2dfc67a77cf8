"""Reading the table in an Excel workbook, by way of a CSV copy."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.cells import GROUPED, is_number
from flowzoo.tables.files.delimited import DelimitedReader, open_delimited
from flowzoo.tables.files.options import Options

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

RIVAL_SHARE = 0.2  # of the largest sheet's cells; a smaller sheet is a cover or notes


@contextmanager
def open_workbook(
    path: Path, options: Options, text: bool, empty_rows: bool
) -> Iterator[DelimitedReader]:
    from python_calamine import CalamineError, CalamineWorkbook

    with TemporaryDirectory(prefix="flowzoo-") as scratch:
        copy = Path(scratch, "sheet")
        try:
            with (
                CalamineWorkbook.from_path(path) as book,
                copy.open("w", encoding="utf-8", newline="") as file,
            ):
                writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
                writer.writerows(_rows(_sheet(book), options.decimal or "."))
        except CalamineError as error:
            raise FlowzooError(f"it cannot be read as an Excel workbook: {error}.") from error
        options = options._replace(encoding="utf-8", separator=",")
        with open_delimited(copy, options, text, empty_rows) as reader:
            yield reader


def _sheet(book: CalamineWorkbook) -> CalamineSheet:
    """The one visible sheet that holds a table."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items()}
    tables = [name for name, size in sizes.items() if size > RIVAL_SHARE * max(sizes.values())]
    if not tables:
        raise FlowzooError("the workbook is empty.")
    if len(tables) > 1:
        raise FlowzooError(
            f"the sheets {', '.join(map(repr, tables))} could each be the table. Hide all but one, "
            "or save that one alone."
        )
    return sheets[tables[0]]


def _rows(sheet: CalamineSheet, decimal: str) -> Iterator[list[str]]:
    from python_calamine import CellError

    texts = (cell for cell in chain.from_iterable(sheet.iter_rows()) if isinstance(cell, str))
    commas = any("," in cell and is_number(cell.strip()) for cell in texts)

    def spelt(cell: object) -> str:
        if not isinstance(cell, float):
            return cell.value if isinstance(cell, CellError) else str(cell)
        number = str(cell).removesuffix(".0")  # a workbook holds 7 as 7.0
        # Beside numbers that were typed as text with commas, 1.234 might be taken for 1234.
        number += "0" if commas and re.fullmatch(GROUPED[","], number) else ""
        return number.replace(".", decimal)

    return (list(map(spelt, row)) for row in sheet.iter_rows(preserve_errors=True))
