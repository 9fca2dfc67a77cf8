"""What a table's model knows of each column."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from flowzoo.tables.dates import Dates

Kind = Literal[
    "continuous", "positive", "bounded", "integer", "date", "category", "constant", "copy"
]
POOL = "(other)"
MOST_NAMED, MOST_COUNTED = 6, 256


@dataclass
class Column:
    """In a tensor, a level that is not a number is its place in `levels`, and an empty cell NaN.

    Attributes:
        given: the model is conditional on this column, and has no density for it.
        missing: empty cells are modelled.
        low, high: the bounds of its ordinary values.
        atoms: values that many rows share exactly, each with a probability of its own.
        step: the distance between its values. A copy with step 1 is a whole number.
        levels: of a category or a constant. Rare labels are pooled in a last level, `POOL`.
        span: the first and last of an integer column's values that are counted one by one.
        terms, offset, tolerance: a copy is offset + Σ weight · column, to within the tolerance.
        soft: its bounds or levels were inferred, so a later row beyond them is only unlikely.
        fence: samples stay between these two values, atoms aside.
        rounded, origin: samples are rounded, to origin + a whole number of steps.
        heaps: coarser steps on which more values lie than chance would put there.
        minor: further atoms, which fewer rows share.
        blur: by how much to spread a column that others all but determine.
        dates: how a date is spelt, as the arguments of `Dates`.
        cycles: a date's weekday, hour or month has probabilities of its own.
        period: the two values at which a circular column meets itself. Its bounds and its fence are
            then those of the longer stretch that `Circles` unrolls it onto.
        stored: its type in the Parquet file that it came from, if samples can keep that.
        dtype, label: its type in a DataFrame, and its label there if that is not text.
    """

    name: str
    kind: Kind = "continuous"
    given: bool = False
    missing: bool = False
    low: float | None = None
    high: float | None = None
    atoms: list[float] = field(default_factory=list)
    step: float = 0.0
    levels: list[Any] = field(default_factory=list)
    span: list[float] = field(default_factory=list)
    terms: dict[str, float] = field(default_factory=dict)
    offset: float = 0.0
    tolerance: float = 0.0
    soft: bool = False
    fence: list[float] = field(default_factory=list)
    rounded: bool = False
    origin: float = 0.0
    heaps: list[float] = field(default_factory=list)
    minor: list[float] = field(default_factory=list)
    blur: float = 0.0
    dates: dict[str, Any] = field(default_factory=dict)
    cycles: bool = False
    dtype: str = ""
    label: Any = None
    stored: str = ""
    period: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.span and not 0 <= self.span[1] - self.span[0] <= MOST_COUNTED:
            raise ValueError(f"the span of '{self.name}' is too wide")
        if self.period and not self.period[0] < self.period[1]:
            raise ValueError(f"the period of '{self.name}' is empty")

    @property
    def pooled(self) -> bool:
        return self.soft and POOL in self.levels

    @property
    def points(self) -> list[float]:
        """The values in a tensor that each have a probability of their own, `minor` aside."""
        if self.levels:
            return [*map(float, range(len(self.levels)) if self.labelled else self.levels)]
        counted = range(int(self.span[0]), int(self.span[1]) + 1) if self.span else ()
        return sorted({*self.atoms, *map(float, counted)})

    def shown(self, value: Any) -> str:
        if self.dates and not isinstance(value, str):
            return str(Dates(**self.dates).spelt(np.array([value]))[0])
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    def _some(self, values: list[Any]) -> str:
        more = f", ... ({len(values)} in all)" if len(values) > MOST_NAMED else ""
        return ", ".join(map(self.shown, sorted(values)[:MOST_NAMED])) + more

    @property
    def labelled(self) -> bool:
        """Whether its levels are text or truth values."""
        return bool(self.levels) and isinstance(self.levels[0], str | bool)

    @property
    def counted(self) -> bool:
        """Whether each of its values has a probability of its own."""
        return self.kind == "category" or bool(self.span)

    @property
    def whole(self) -> bool:
        """Whether every valid cell is a whole number."""
        if self.labelled or not all(float(v).is_integer() for v in (*self.levels, *self.atoms)):
            return False
        whole = self.kind == "integer" or bool(self.levels) or (self.kind, self.step) == ("copy", 1)
        return whole and not self.dates

    def domain(self) -> str:
        """Its valid values, in words."""
        if self.levels:
            return self._some(self.levels)
        if self.kind == "copy":
            terms = [f"{weight:.6g} × {name}" for name, weight in self.terms.items()]
            return " + ".join([*terms, f"{self.offset:.6g}"] if self.offset else terms)
        words = [{"integer": "whole numbers", "date": "dates"}.get(self.kind, "numbers")]
        if self.period:
            return f"{words[0]} from {self.period[0]:.6g} round to {self.period[1]:.6g}"
        words += [] if self.low is None else [f"from {self.shown(self.low)}"]
        words += [] if self.high is None else [f"up to {self.shown(self.high)}"]
        return " ".join(words)

    def details(self) -> str:
        parts = [self.domain()] if self.kind != "continuous" or self.period else []
        parts += [f"also exactly {self._some(self.atoms)}"] if self.atoms else []
        if self.dates:
            parts += [f"in steps of {Dates(**self.dates).duration(self.step)}"] if self.step else []
        elif self.step and self.step != self.whole:
            parts.append(f"in steps of {self.step:.6g}")
        parts += [f"heaped on multiples of {self._some(self.heaps)}"] if self.heaps else []
        return "; ".join([*parts, "empty cells"] if self.missing else parts)


def default_names(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]


def plain_columns(names: int | list[str]) -> list[Column]:
    """Continuous columns with these names, or this many named x0, x1, ..."""
    return [Column(name) for name in (default_names(names) if isinstance(names, int) else names)]


def level_index(values: Tensor, column: Column) -> Tensor:
    """The place of each value among the column's levels: −1 if it is none, and NaN for NaN."""
    if column.labelled:
        return values
    levels, order = values.new_tensor(column.levels).sort()
    place = torch.bucketize(values.detach().contiguous(), levels).clamp(max=len(levels) - 1)
    index = torch.where(levels[place] == values, order[place], -1).to(values.dtype)
    return index.masked_fill(values.isnan(), torch.nan)
