"""Putting new cells into a column that was read from a file, in the type that it has."""

import numpy as np
import pandas as pd

from flowzoo.tables.files.carried import JSON, json_cells, plain_column
from flowzoo.tables.files.cells import WHOLE, is_number


def filled_column(old: pd.Series, new: pd.Series, gaps: np.ndarray, kind: str | None) -> pd.Series:
    """`old` with the cells of `new` in its gaps. `kind` is its type, if it travels as strings."""
    new = plain_column(new)[gaps]
    spelt = pd.Series(json_cells(new, None), new.index) if kind == JSON else new.astype("str")
    if old.dtype.kind == "b":
        return _joined(old, spelt.str.lower().isin(["true", "1", "1.0"]), gaps, "boolean")
    if old.dtype.kind in "iuf" and new.dtype.kind == "b":
        spelt = new.astype(int).astype("str")
    if old.dtype.kind in "iu" and spelt.str.fullmatch(WHOLE).all():
        whole = pd.Series(list(map(int, spelt)), new.index, dtype=object)
        for dtype in (old.convert_dtypes().dtype, pd.Int64Dtype()):
            limits = np.iinfo(str(dtype).lower())
            if limits.min <= whole.min() and whole.max() <= limits.max:
                return _joined(old, whole, gaps, str(dtype))
    elif old.dtype.kind in "iuf" and all(map(is_number, spelt)):
        return _joined(old, spelt, gaps, "float32" if old.dtype == np.float32 else "float64")
    return _joined(old, spelt, gaps, "str")


def _joined(old: pd.Series, new: pd.Series, gaps: np.ndarray, dtype: str) -> pd.Series:
    kind = pd.api.types.pandas_dtype(dtype)
    cells = old.astype(kind).copy()
    cells[gaps] = new.astype(kind).array
    return cells
