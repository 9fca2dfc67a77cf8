"""Between a DataFrame, matched by its columns' names, and a float64 array."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from flowzoo.errors import FlowzooError
from flowzoo.tables.columns import Column, default_names

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN_LEVEL = -1


def is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever holds a DataFrame has imported it
    return pandas is not None and isinstance(data, pandas.DataFrame)


def names_of(frame: "pd.DataFrame") -> list[str]:
    """A DataFrame's column names. pandas' own 0, 1, ... count as none, and become x0, x1, ..."""
    labels: list[Any] = list(frame.columns)
    numbered = set(labels) == set(range(len(labels)))
    return [f"x{label}" if numbered else str(label) for label in labels]


def is_named_row(data: Any, columns: list[Column]) -> bool:
    """Whether `data` is a pandas Series whose index holds these columns' names."""
    pandas = sys.modules.get("pandas")
    is_series = pandas is not None and isinstance(data, pandas.Series)
    return is_series and all(column.name in data.index for column in columns)


def _folded(text: object) -> str:
    return str(text).strip().casefold()


def matcher(known: list[str]) -> dict[str, int]:
    """The place of each name, and of each folded name that only one of them has."""
    counts = Counter(map(_folded, known))
    loose = {_folded(name): i for i, name in enumerate(known) if counts[_folded(name)] == 1}
    return loose | {name: i for i, name in enumerate(known)}


def match(places: dict[str, int], name: object) -> int | None:
    return places.get(str(name), places.get(_folded(name)))


def places_in(frame: "pd.DataFrame", wanted: list[str], source: str = "The data") -> list[int]:
    """Where the wanted columns are: by name, or by position if either side has no names."""
    labels = names_of(frame)
    places, counts = matcher(labels), Counter(labels)
    found = [match(places, name) for name in wanted]
    for name in wanted:
        if counts[name] > 1:
            raise FlowzooError(f"{source}: two columns are named '{name}'. Rename one.")
    known = [place for place in found if place is not None]
    if len(set(known)) == len(wanted):
        return known
    if not known and len(labels) == len(wanted) and default_names(len(labels)) in (labels, wanted):
        return list(range(len(labels)))
    absent = wanted[found.index(None)] if None in found else min(set(wanted) - set(labels))
    raise FlowzooError(
        f"{source}: there is no column '{absent}'. The model needs {listed(wanted)}, "
        f"and the data have {listed(labels)}."
    )


def listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f", ... ({len(names)} in all)" if len(names) > 12 else "")


def column_values(cells: "pd.Series", column: Column) -> np.ndarray:
    """One column as the numbers that stand for it in a tensor."""
    import pandas as pd

    if column.labelled:
        codes, seen = pd.factorize(cells)
        places = matcher([str(level) for level in column.levels])
        known = [match(places, f"{v:.15g}" if isinstance(v, float) else v) for v in seen]
        table = [UNKNOWN_LEVEL if place is None else place for place in known]
        return np.array([*table, np.nan])[codes]  # factorize gives an empty cell the code −1
    try:
        if cells.dtype.kind in "cmM":
            raise TypeError(f"it holds {cells.dtype}")
        dtype = np.float32 if cells.dtype == np.float32 else np.float64
        values = cells.to_numpy(dtype, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise FlowzooError(f"Column '{column.name}' must hold numbers: {error}.") from error
    exact = [v for v in (*column.levels, *column.atoms, column.low, column.high) if v is not None]
    if dtype is np.float32 and exact:  # or float32's 0.1 would miss the level 0.1 once widened
        narrow, values = values, values.astype(np.float64)
        for value in exact:
            values[narrow == np.float32(value)] = value
    return values


def to_array(frame: "pd.DataFrame", columns: list[Column]) -> np.ndarray:
    places = places_in(frame, [column.name for column in columns])
    parts = [column_values(frame.iloc[:, i], c) for i, c in zip(places, columns, strict=True)]
    return np.stack(parts, 1)


def to_frame(rows: np.ndarray, columns: list[Column], integers: bool = False) -> "pd.DataFrame":
    """With `integers`, columns of whole numbers get an integer type, which prints without .0."""
    import pandas as pd

    cells: dict[str, Any] = {}
    for values, column in zip(rows.T, columns, strict=True):
        if column.labelled:
            codes = np.nan_to_num(values, nan=-1).astype(int)  # an unknown level is shown as empty
            levels = pd.Series(
                column.levels, dtype="boolean" if column.levels[0] in (True, False) else None
            )
            values = levels.array.take(codes, allow_fill=True)
        elif integers and column.whole and not (np.abs(values) > 2**62).any():
            values = pd.array(values, dtype="Int64")
        cells[column.name] = values
    return pd.DataFrame(cells)
