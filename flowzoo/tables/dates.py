"""Dates and times as numbers, and back in their own spelling."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
MICROSECONDS = 1e6
USUAL_FIRST_YEAR = 1969  # strptime's
# The end of a time with its offset from UTC.
OFFSET = re.compile(r"(:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?)( ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))$")


def parsed(texts: "pd.Series", format: str) -> "pd.Series":
    """NaT where a text has another spelling. Times that carry an offset come in UTC."""
    import pandas as pd

    if not texts.str.extract(OFFSET)[1].notna().any():
        return pd.to_datetime(texts, format=format, errors="coerce")
    texts = texts.str.replace(OFFSET, lambda end: end[1] + zone_of(end[2]), regex=True)
    format = format if format == "ISO8601" else format + "%z"
    return pd.to_datetime(texts, format=format, errors="coerce", utc=True)


def zone_of(suffix: str) -> str:
    """An offset in any spelling, as +HH:MM."""
    if not (digits := re.sub(r"\D", "", suffix)):
        return "+00:00"
    return f"{suffix.strip()[0]}{digits[:2]}:{digits[2:] or '00'}"


@dataclass
class Dates:
    """A date's number counts seconds since 1970 on the column's own clock, or else months.

    Attributes:
        format: as `strftime` takes it, without the offset.
        zone: the name of the time zone, or its offset, if there is one.
        suffix: how that offset is written after each time.
        months: every date is the "first" or the "last" day of its month.
        digits: of the fraction of a second.
        first_year: of the hundred that a year of two digits stands for.
        padded: whether days, months and hours have a leading zero.
    """

    format: str
    zone: str = ""
    suffix: str = ""
    months: str = ""
    digits: int = 6
    padded: bool = True
    first_year: int = USUAL_FIRST_YEAR

    def in_century(self, times: "pd.Series") -> "pd.Series":
        """Times that were parsed with this format, with each year in its hundred."""
        import pandas as pd

        late = times.dt.year >= self.first_year + 100
        return times.mask(late, times - pd.DateOffset(years=100)) if "%y" in self.format else times

    def numbers(self, times: "pd.Series") -> np.ndarray:
        if times.dt.tz is not None:
            times = (times.dt.tz_convert(self.zone) if self.zone else times).dt.tz_localize(None)
        counts = times.to_numpy().astype("datetime64[M]" if self.months else "datetime64[us]")
        values = counts.astype(np.int64) / (1 if self.months else MICROSECONDS)
        return np.where(np.isnat(counts), np.nan, values)

    def times(self, values: np.ndarray) -> "pd.Series":
        """On the column's clock, without a zone."""
        import pandas as pd

        if not self.months:
            return pd.Series(np.round(values * MICROSECONDS).astype("datetime64[us]"))
        last = int(self.months == "last")
        days = (np.round(values) + last).astype("datetime64[M]").astype("datetime64[D]")
        return pd.Series((days - np.timedelta64(last, "D")).astype("datetime64[us]"))

    def spelt(self, values: np.ndarray) -> "pd.Series":
        texts = self.times(values).dt.strftime(self.format).astype("str")
        if self.format.endswith("%f"):
            texts = texts.str[: self.digits - 6 or None]
        if not self.padded:
            texts = texts.str.replace(r"(?<![\d:])0(?=\d(?!\d))", "", regex=True)
        return texts + self.suffix

    def typed(self, values: np.ndarray, dtype: str) -> Any:
        """In the type that the column had: dates of pandas or of Python, numbers, or text."""
        if dtype == "date":
            return self.times(values).dt.date
        if not dtype.startswith("datetime64"):
            return self.spelt(values)
        times = self.times(values)
        if self.zone:  # an hour that the clock skips or repeats must still be some time
            summer = np.ones(len(times), bool)
            times = times.dt.tz_localize(self.zone, ambiguous=summer, nonexistent="shift_forward")
        return times.dt.as_unit(re.split(r"\W", dtype)[1])

    def duration(self, step: float) -> str:
        units = {"month": 1} if self.months else {"day": DAY, "hour": HOUR, "minute": MINUTE}
        name, size = next(((k, v) for k, v in units.items() if step % v == 0), ("second", 1))
        return f"{step / size:g} {name}{'' if step == size else 's'}"
