"""Which marks stand for an empty cell."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from flowzoo.tables.files.cells import BLANKS, MISSING, PLAIN

if TYPE_CHECKING:
    import pandas as pd

DOUBTFUL = ("NA", "?")  # marks among numbers, but perhaps labels among words

_PAIR = re.compile("[A-Z][A-Z0-9]")  # EU, B2
_CODE = re.compile("[A-Z][A-Z0-9]{1,4}")  # APAC, LATAM


def marks_among(cells: Collection[str]) -> set[str]:
    """The usual marks, less those that may be labels in a column with these cells."""
    labels = [cell for cell in cells if cell not in MISSING]
    words = any(not re.search("[0-9]", label) for label in labels)
    codes = any(map(_PAIR.fullmatch, labels)) or (words and all(map(_CODE.fullmatch, labels)))
    marks = set(MISSING)
    if words or codes:
        marks.remove("?")
    if codes or (words and "" in cells):  # it has another way to say that a cell is empty
        marks.remove("NA")
    return marks


def without_marks(frame: pd.DataFrame, marks: Collection[str] | None) -> pd.DataFrame:
    """Typed cells, emptied where they equal one of the user's marks."""
    if not marks:
        return frame
    import pandas as pd

    sentinels = [float(mark) for mark in numeric_marks(marks)]
    frame = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "iuf":
            exact = pd.Series(sentinels, dtype="float32" if column.dtype == "float32" else float)
            marked = column.isin(exact)
        else:
            marked = column.astype("str").str.strip(BLANKS).isin(marks)
        if marked.any():
            frame.isetitem(place, column.mask(marked).array)
    return frame


def numeric_marks(marks: Collection[str]) -> list[str]:
    """Those such as -999, which also stand for -999.0."""
    return [mark.replace("−", "-") for mark in marks if re.fullmatch(PLAIN["."], mark)]
