"""Columns that only tell rows apart. The model leaves them out, and samples get new values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

PREFIX = "synthetic-"


@dataclass
class Identifier:
    """Samples count up from `start`, beyond the data's numbers or after a prefix that they lack.

    Attributes:
        place: among the columns of a sample.
        width: the least number of digits, for codes that are text. With 0 they are numbers.
        empty: the share of its cells that are empty.
        label: its label in a DataFrame, if that is not text.
    """

    name: str
    place: int = 0
    start: int = 1
    prefix: str = ""
    width: int = 0
    empty: float = 0.0
    label: Any = None

    def values(self, first: int, count: int) -> Any:
        numbers = range(self.start + first, self.start + first + count)
        if self.width:
            return [f"{self.prefix}{number:0{self.width}}" for number in numbers]
        return np.arange(numbers.start, numbers.stop)

    def details(self) -> str:
        return f"not modelled; samples get new values from {self.values(0, 1)[0]}"
