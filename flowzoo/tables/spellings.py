"""Finding out how a column's dates are spelt."""

import re
from collections import Counter
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from flowzoo.errors import FlowzooError
from flowzoo.tables.dates import OFFSET, USUAL_FIRST_YEAR, Dates, parsed, zone_of

ISO = "%Y-%m-%d"
DAYS = [
    *(f"%Y{s}%m{s}%d" for s in ("-", "/", ".", "")),
    *(f"%d{s}%m{s}{y}" for s, y in product("/-.", ("%Y", "%y"))),
    *(f"%m{s}%d{s}{y}" for s, y in product("/-", ("%Y", "%y"))),
    *(f"%d{s}{m}{s}{y}" for s, m, y in product((" ", "-", "/", ""), ("%b", "%B"), ("%Y", "%y"))),
    *(f"{m} %d{s} %Y" for m, s in product(("%b", "%B"), (",", ""))),
    *("%a, %d %b %Y", "%A, %B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日"),
]
MONTHS = ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"]
TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p"]
FORMATS = [*DAYS, *MONTHS, *TIMES, *map("".join, product(DAYS, (" ", "T", ", "), TIMES))]
TRIED, EXAMPLES = 2000, 5
MOSTLY = 0.9
PLAUSIBLE_YEARS = range(1500, 2300)


def is_typed(cells: pd.Series) -> bool:
    return cells.dtype.kind == "M" or pd.api.types.infer_dtype(cells) in ("date", "datetime")


def texts_of(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "iuf":  # as 20200131
        return cells.map("{:.14g}".format, na_action="ignore").astype("str")
    return cells.astype("str").str.strip()


def _layout(text: str) -> str:
    """What a text and its format have in common: the marks between their fields."""
    return re.sub(r"%.|[A-Za-z0-9]", "", text)


def _formats_for(texts: pd.Series) -> list[str]:
    """The formats that read the most of these distinct texts, if they read nearly all."""
    bare = texts.str.replace(OFFSET, r"\1", regex=True)
    layouts = {_layout(text) for text in bare[:EXAMPLES]}
    shares = {}
    for format in (format for format in FORMATS if _layout(format) in layouts):
        if parsed(bare[:EXAMPLES], format).notna().any():
            times = parsed(bare, format)
            if format.startswith(ISO) and format != ISO:  # its seconds may come and go
                times = times.fillna(parsed(bare, "ISO8601"))
            shares[format] = times.dt.year.isin(PLAUSIBLE_YEARS).mean()
    best = max(shares.values(), default=0)
    return [format for format, share in shares.items() if share == best >= MOSTLY]


def _spelling(name: str, texts: pd.Series) -> Dates | None:
    distinct = pd.Series(texts.dropna().unique())
    if distinct.empty:
        return None
    few = distinct.sample(min(len(distinct), TRIED), random_state=0).reset_index(drop=True)
    formats = _formats_for(few)
    if len(formats) > 1 and len(few) < len(distinct):
        formats = _formats_for(distinct)
    if not formats:
        return None
    for other in formats[1:]:
        first, second = parsed(few, formats[0]), parsed(few, other)
        if (differ := (first != second) & first.notna() & second.notna()).any():
            raise FlowzooError(
                f"The dates in column '{name}' are ambiguous: {few[differ].iloc[0]!r} may be "
                f"{first[differ].iloc[0]:%d %B} or {second[differ].iloc[0]:%d %B}. Write them as "
                f"2020-01-31, or fit with data.kinds.{name}='{formats[0]}' or '{other}'."
            )
    return Dates(max(formats, key=lambda format: parsed(few, format).notna().sum()))


def find_dates(name: str, cells: pd.Series, format: str | None = None) -> Dates | None:
    """How these cells spell dates, if they do. `format` is the user's word on it."""
    if is_typed(cells):
        times = _typed_times(cells)
        midnight = (times.dt.normalize() == times)[times.notna()].all()
        dates = Dates(ISO if midnight else f"{ISO} %H:%M:%S", str(times.dt.tz or ""))
        dates.zone = re.sub(r"^UTC(?=[-+])", "", dates.zone)
    else:
        texts = texts_of(cells)
        found = Dates(format.removesuffix("%z")) if format else _spelling(name, texts)
        if found is None:
            return None
        dates, some = found, texts.dropna()[:TRIED]
        for suffix, _ in Counter(some.str.extract(OFFSET)[1].dropna()).most_common(1):
            dates.suffix, dates.zone = suffix, zone_of(suffix)
        if dates.format.endswith("%f"):
            dates.digits = min(6, int(some.str.extract(r":\d\d\.(\d+)")[0].str.len().max()))
        if "%y" in dates.format:
            dates.first_year = _first_year(parsed(pd.Series(texts.dropna().unique()), dates.format))
        dates.padded = not some.str.contains(r"(?<![\d:.+])\d(?!\d)").any()
    clock = dates.times(np.unique(read_dates(name, cells, dates))).dropna()
    if len(clock) > 1 and (clock.dt.normalize() == clock).all():
        first, last = clock.dt.is_month_start.all(), clock.dt.is_month_end.all()
        return replace(dates, months="first" if first else "last" if last else "")
    return dates


def _first_year(times: pd.Series) -> int:
    """Years on both sides of 1969, as of births, lie together: the century turns at their gap."""
    years = np.unique(times.dt.year.dropna())
    gaps = np.diff(years, append=years[:1] + 100)
    if len(years) < 2 or gaps.argmax() == len(years) - 1:
        return USUAL_FIRST_YEAR
    return int(years[gaps.argmax()] + gaps.max() // 2) - 99


def _typed_times(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind == "M":
        return cells
    aware = any(getattr(cell, "tzinfo", None) for cell in cells.dropna()[:1])
    return pd.to_datetime(cells, utc=aware)


def read_dates(name: str, cells: pd.Series, dates: Dates) -> np.ndarray:
    """The cells' numbers, from the column's own spelling or from any other that is clear."""
    if cells.isna().all():
        return np.full(len(cells), np.nan)
    if is_typed(cells):
        return dates.numbers(_typed_times(cells))
    codes, distinct = pd.factorize(cells)
    texts: Any = texts_of(pd.Series(distinct))
    values = dates.numbers(dates.in_century(parsed(texts, dates.format)))
    if (left := np.isnan(values)).any():
        iso = left & texts.str.match(r"\d{4}-\d\d-\d\d").to_numpy()
        values[iso] = dates.numbers(parsed(texts[iso], "ISO8601")) if iso.any() else []
    if np.isnan(values).any() and (other := _spelling(name, texts)):
        values = np.where(
            np.isnan(again := dates.numbers(parsed(texts, other.format))), values, again
        )
    if (left := np.isnan(values)).any():
        row = int(np.flatnonzero(np.append(left, False)[codes])[0])
        raise FlowzooError(
            f"Column '{name}' holds dates, but row {row + 1} has {str(cells.iloc[row])[:40]!r}. "
            "Correct the cell, or leave it empty."
        )
    return np.append(values, np.nan)[codes]
