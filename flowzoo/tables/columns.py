"""What a table's model knows of each column."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

Kind = Literal["continuous", "positive", "bounded", "integer", "category", "constant", "copy"]


@dataclass
class Column:
    """In a tensor, a level that is not a number is its place in `levels`, and an empty cell NaN.

    Attributes:
        given: the model is conditional on this column, and has no density for it.
        missing: empty cells are modelled.
        low, high: the bounds of its ordinary values.
        atoms: values that many rows share exactly, each with a probability of its own.
        step: the rounding, which training smooths over. A copy with step 1 is a whole number.
        levels: of a category or a constant.
        span: the first and last value of an integer column that has few enough to count each.
        terms, offset, tolerance: a copy is offset + Σ weight · column, to within the tolerance.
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
        return self.kind == "integer" or bool(self.levels) or (self.kind, self.step) == ("copy", 1)

    def domain(self) -> str:
        """Its valid values, in words."""
        if self.levels:
            more = f", ... ({len(self.levels)} in all)" if len(self.levels) > 6 else ""
            return ", ".join(sorted(map(_shown, self.levels))[:6]) + more
        if self.kind == "copy":
            terms = [f"{weight:.6g} × {name}" for name, weight in self.terms.items()]
            return " + ".join([*terms, f"{self.offset:.6g}"] if self.offset else terms)
        words = ["whole numbers" if self.kind == "integer" else "numbers"]
        words += [] if self.low is None else [f"from {_shown(self.low)}"]
        words += [] if self.high is None else [f"up to {_shown(self.high)}"]
        return " ".join(words)

    def details(self) -> str:
        parts = [self.domain()] if self.kind != "continuous" else []
        parts += [f"also exactly {', '.join(map(_shown, self.atoms))}"] if self.atoms else []
        parts += [f"in steps of {self.step:.3g}"] if self.step and self.step != self.whole else []
        return "; ".join([*parts, "empty cells"] if self.missing else parts)


def _shown(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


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
