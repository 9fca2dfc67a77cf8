"""The contract that tables and images share."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.codecs import frames
from flowzoo.flow.codecs.columns import Column, plain_columns
from flowzoo.flow.codecs.context import ContextCoder
from flowzoo.flow.contracts import Shape
from flowzoo.flow.precision import KeepsPrecision

Noise = Tensor | float | None
"""Training's noise in (0, 1), shaped like x; 0.5 for the middle of each discrete value; or None
for noise that depends on the row alone."""


def is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever holds a DataFrame has imported it
    return pandas is not None and isinstance(data, pandas.DataFrame)


def as_tensor(data: Any, what: str) -> Tensor:
    """A tensor as it is, and anything else through NumPy, which keeps float64."""
    if isinstance(data, Tensor):
        return data
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        dtype = array.dtype if array.dtype in (np.uint8, np.float32) else np.float64
        return torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    except (TypeError, ValueError) as error:
        raise FlowzooError(f"Cannot read the {what} as real numbers: {error}.") from error


class Codec(KeepsPrecision):
    """What is not a bijection. `rows` are in the user's units, and x is what the layers take.

    Attributes:
        row_shape: of one of the user's rows.
        shape: of one row of x.
        given: the named columns of the context.
        context: how many values condition a row. `context_coder` turns them into a layer's.
        discrete: whether scoring adds noise, which makes a log-probability a lower bound.
        noisy: whether training adds noise.
    """

    discrete = noisy = False

    def __init__(self, row_shape: Shape, shape: Shape, given: list[Column], unnamed: int) -> None:
        super().__init__()
        self.row_shape, self.shape, self.given = row_shape, shape, given
        self.context = len(given) or unnamed
        self.context_coder = ContextCoder(given or plain_columns(unnamed))

    def describe(self) -> dict[str, Any]:
        """The JSON from which `restore_codec` makes this codec again."""
        raise NotImplementedError

    def check(self, data: Any) -> Tensor:
        """Whatever the user passed as a tensor (..., *row_shape), or an error that says why not."""
        raise NotImplementedError

    def check_context(self, context: Any, data: Any = None) -> Tensor | None:
        """The same for the context, (..., context). `data` are the rows, which may hold it.

        Given columns may also come as a mapping of names to values, or in a DataFrame.
        """
        names = [column.name for column in self.given]
        if names and context is None and (is_frame(data) or frames.is_named_row(data, self.given)):
            context = data
        if names and frames.is_named_row(context, self.given):
            context = frames.to_array(context.to_frame().T, self.given)[0]
        named = len(names) == 1 and self.given[0].labelled
        text = isinstance(context, str | list | np.ndarray) and named
        if text and np.ndim(context) <= 1 and np.asarray(context).dtype.kind == "U":
            context = {names[0]: context}
        if names and isinstance(context, Mapping):
            import pandas as pd

            for name in context:
                if frames.match(frames.matcher(names), name) is None:
                    raise unknown("given column", name, names)
            single = all(np.ndim(value) == 0 for value in context.values())
            rows = frames.to_array(pd.DataFrame([context] if single else context), self.given)
            context = rows[0] if single else rows
        elif names and is_frame(context):
            context = frames.to_array(context, self.given)
        elif names and context is None:
            raise FlowzooError(
                f"This model needs values for its given columns: {frames.listed(names)}."
            )
        size = self.context
        if context is None and not size:
            return None
        if context is None or not size:
            needs = f"needs a context of {size} values" if size else "takes no context"
            raise FlowzooError(f"This model {needs}.")
        context = torch.atleast_1d(as_tensor(context, "context"))
        if size == 1 and context.ndim == 1 and len(context) != 1:
            context = context[:, None]
        if context.shape[-1] != size:
            raise FlowzooError(
                f"A context has {size} values in each row, not shape {tuple(context.shape)}."
            )
        return context

    def initialize(self, rows: Tensor, context: Tensor | None) -> None:
        if context is not None:
            self.context_coder.initialize(context)

    def encode(self, rows: Tensor, noise: Noise = None) -> tuple[Tensor, Tensor]:
        """x, and what to add to its log-density to get that of the rows.

        A row that cannot occur has an infinite x, and one with an unknown value a NaN.
        """
        raise NotImplementedError

    def decode(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def rounded(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        """Decoded rows in the flow's precision, where that can hold them."""
        return rows
