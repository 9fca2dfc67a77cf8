"""Between a DataFrame, matched by its columns' names, and a float64 array."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from flowzoo.errors import FlowzooError, unknown
from flowzoo.tables.columns import POOL, Column, default_names
from flowzoo.tables.dates import Dates

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN_LEVEL = -1
LAST_DIGITS = 1e-12  # values that differ by this share of their size are the same
LARGEST_INTEGER = 2**62


def is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever holds a DataFrame has imported it
    return pandas is not None and isinstance(data, pandas.DataFrame)


def is_one_row(values: Mapping[Any, Any]) -> bool:
    return all(np.ndim(value) == 0 for value in values.values())


def of_mapping(values: Mapping[Any, Any]) -> "pd.DataFrame":
    """One row's values by name, or whole columns."""
    import pandas as pd

    try:
        return pd.DataFrame([values] if is_one_row(values) else values)
    except ValueError as error:
        raise FlowzooError(f"Cannot read the mapping as a row or as columns: {error}.") from error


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


def folded(text: object) -> str:
    """Without letter case, Unicode form, or the apostrophe that keeps a formula text."""
    plain = re.sub(r"^'(?=\s*[-+=@])", "", str(text).strip())
    return unicodedata.normalize("NFC", plain.strip().casefold())


def matcher(known: list[str]) -> dict[str, int]:
    """The place of each name, and of each folded name that only one of them has."""
    counts = Counter(map(folded, known))
    loose = {folded(name): i for i, name in enumerate(known) if counts[folded(name)] == 1}
    composed = {unicodedata.normalize("NFC", name): i for i, name in enumerate(known)}
    return loose | composed | {name: i for i, name in enumerate(known)}


def match(places: dict[str, int], name: object) -> int | None:
    forms = str(name), unicodedata.normalize("NFC", str(name)), str(name).removeprefix("'")
    return next((places[form] for form in (*forms, folded(name)) if form in places), None)


def match_column(places: dict[str, int], name: object) -> int | None:
    """As `match`, where the label 2 and the name x2 also stand for each other."""
    place, number = match(places, name), re.fullmatch(r"(x?)(\d+)", str(name))
    if place is None and number:
        return places.get(number[2] if number[1] else f"x{number[2]}")
    return place


def column_named(name: object, columns: list[Column], what: str = "column") -> int:
    """The place of the column that a user has named."""
    names = [column.name for column in columns]
    if (place := match_column(matcher(names), name)) is None:
        raise unknown(what, name, names)
    return place


def refuse_unknown_levels(column: Column, values: Any) -> None:
    """In data a new label is one of the rare ones, but typed by name it is a mistake."""
    import pandas as pd

    names = [*map(column.shown, column.levels)]
    cells = pd.Series(np.ravel(values) if column.levels else []).dropna().drop_duplicates()
    if column.labelled:
        places = matcher(names)
        known = [match(places, column.shown(value)) is not None for value in cells]
    else:
        known = np.isin(column_values(cells, column), column.levels).tolist()
    if not all(known):
        raise unknown(f"level of '{column.name}':", cells.iloc[known.index(False)], names)


def places_in(frame: "pd.DataFrame", wanted: list[str], source: str = "The data") -> list[int]:
    """Where the wanted columns are: by name, or by position if either side has no names."""
    labels = names_of(frame)
    places, counts = matcher(labels), Counter(labels)
    found = [match_column(places, name) for name in wanted]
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
        new = column.levels.index(POOL) if column.pooled else UNKNOWN_LEVEL
        table = [new if place is None else place for place in known]
        return np.array([*table, np.nan])[codes]  # factorize gives an empty cell the code −1
    if column.dates:
        from flowzoo.tables.spellings import read_dates

        return read_dates(column.name, cells, Dates(**column.dates))
    try:
        if cells.dtype.kind in "cmM":
            raise TypeError(f"it holds {cells.dtype}")
        dtype = np.float32 if cells.dtype == np.float32 else np.float64
        values = cells.to_numpy(dtype, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise FlowzooError(f"Column '{column.name}' must hold numbers: {error}.") from error
    exact = (*column.levels, *column.atoms, *column.minor, column.low, column.high)
    return _snapped(values, sorted(value for value in exact if value is not None))


def _snapped(values: np.ndarray, exact: list[float]) -> np.ndarray:
    """The values, with one of the `exact` ones for each that is it but for rounding noise."""
    if not exact:
        return values
    known, wide = np.array(exact, np.float64), values.astype(np.float64)
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, wide)]
    with np.errstate(over="ignore", invalid="ignore"):
        noise = (np.abs(wide - nearest) <= LAST_DIGITS * np.abs(nearest)) & (wide % 1 != 0)
        # float32's 0.1 is the level 0.1, also once it has been widened.
        narrowed = (wide == nearest.astype(np.float32)) & (nearest % 1 != 0)
    return np.where(noise | narrowed, nearest, wide)


def to_array(frame: "pd.DataFrame", columns: list[Column]) -> np.ndarray:
    places = places_in(frame, [column.name for column in columns])
    parts = [column_values(frame.iloc[:, i], c) for i, c in zip(places, columns, strict=True)]
    return np.stack(parts, 1)


def to_frame(rows: np.ndarray, columns: list[Column], integers: bool = False) -> "pd.DataFrame":
    """Each column in the type that it came in.

    With `integers`, whole numbers always get an integer type, which prints without .0.
    """
    import pandas as pd

    pairs = zip(rows.T, columns, strict=True)
    return pd.DataFrame({c.name: _cells(values, c, integers) for values, c in pairs}, copy=False)


def _cells(values: np.ndarray, column: Column, integers: bool) -> "pd.Series":
    import pandas as pd

    if column.labelled:
        codes = np.nan_to_num(values, nan=-1).astype(int)  # an unknown level is shown as empty
        truths = isinstance(column.levels[0], bool)
        levels = pd.Series(column.levels, dtype="boolean" if truths else None)
        cells = pd.Series(levels.array.take(codes, allow_fill=True))
    elif column.dates:
        cells = Dates(**column.dates).typed(values, column.dtype)
    elif integers and column.whole and not (np.abs(values) > LARGEST_INTEGER).any():
        return pd.Series(values).astype("Int64")
    else:
        cells = pd.Series(values)
    if column.dtype.startswith("date") or not column.dtype:
        return cells
    return _as_type(cells, column)


def _as_type(cells: "pd.Series", column: Column) -> "pd.Series":
    """The cells in the column's dtype, or as they are where that cannot hold them."""
    import pandas as pd

    if column.dtype in ("category", "ordered"):
        whole = [int(level) for level in column.levels] if column.whole else column.levels
        return cells.astype(pd.CategoricalDtype(whole or None, column.dtype == "ordered"))
    dtype: Any = pd.api.types.pandas_dtype(column.dtype)
    if dtype.kind in "iub" and isinstance(dtype, np.dtype) and cells.isna().any():
        return cells
    if dtype.kind in "iu":
        if cells.dtype.kind != "f":  # codes, which are held as text
            if column.pooled:
                return cells
            return pd.Series([int(v) if isinstance(v, str) else None for v in cells], dtype=dtype)
        limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        if (cells % 1 > 0).any() or (cells < limits.min).any() or (cells > limits.max).any():
            return cells
    return cells.astype(dtype)
