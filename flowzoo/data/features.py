"""Rows as the named numbers by which the report compares samples with data."""

from typing import Literal, NamedTuple

from torch import Tensor


class Feature(NamedTuple):
    """A "label" has no order, and a "level" is one of a fixed set of numbers or has fixed bounds.

    So only a "number" can be sampled out of range.
    """

    name: str
    kind: Literal["number", "level", "label"]
    given: bool = False


class Features(NamedTuple):
    """`values` are float64, (rows, columns), with NaN for an empty cell."""

    values: Tensor
    columns: list[Feature]
