"""Given columns as the context that layers and priors see. An image's class is such a column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import ContextCoder, as_tensor
from flowzoo.tables import frames
from flowzoo.tables.columns import Column, level_index, plain_columns
from flowzoo.tables.scaler import Scaler


class GivenColumns(ContextCoder):
    """Numbers are standardized and categories one-hot, and an empty cell gets a flag of its own.

    An empty cell that was not expected stays NaN, and an unknown category becomes infinite.
    Without `given` columns, the context is `unnamed` plain numbers.
    """

    def __init__(self, given: list[Column], unnamed: int) -> None:
        super().__init__()
        self.given, self.columns = given, given or plain_columns(unnamed)
        self.width = len(self.columns)
        self.scaler = Scaler(self.width)
        self.plain = not any(column.levels or column.missing for column in given)
        self.size = sum((len(column.levels) or 1) + column.missing for column in self.columns)

    def check(self, context: Any, data: Any = None) -> Tensor | None:
        context = self._by_name(context, data) if self.given else context
        if context is None and not self.width:
            return None
        if context is None or not self.width:
            needs = f"needs a context of {self.width} values" if self.width else "takes no context"
            raise FlowzooError(f"This model {needs}.")
        context = torch.atleast_1d(as_tensor(context, "context"))
        if self.width == 1 and context.ndim == 1 and len(context) != 1:
            context = context[:, None]
        if context.shape[-1] != self.width:
            raise FlowzooError(
                f"A context has {self.width} values in each row, not shape {tuple(context.shape)}."
            )
        return context

    def _by_name(self, context: Any, data: Any) -> Any:
        """The given columns' values out of a mapping, a DataFrame or a Series, or labels alone."""
        names = [column.name for column in self.given]
        if context is None and isinstance(data, Mapping):
            rows = frames.to_array(frames.of_mapping(data), self.given)
            return rows[0] if frames.is_one_row(data) else rows
        if context is None and (frames.is_frame(data) or frames.is_named_row(data, self.given)):
            context = data
        if context is None:
            raise FlowzooError(
                f"This model needs values for its given columns: {frames.listed(names)}."
            )
        if frames.is_named_row(context, self.given):
            return frames.to_array(context.to_frame().T, self.given)[0]
        listed = isinstance(context, str | list | np.ndarray) and len(names) == 1
        if listed and np.ndim(context) <= 1 and np.asarray(context).dtype.kind == "U":
            context = {names[0]: context}
        if not isinstance(context, Mapping):
            return frames.to_array(context, self.given) if frames.is_frame(context) else context
        for name, values in context.items():
            column = self.given[frames.column_named(name, self.given, "given column")]
            frames.refuse_unknown_levels(column, values)
        rows = frames.to_array(frames.of_mapping(context), self.given)
        return rows[0] if frames.is_one_row(context) else rows

    def require_known(self, context: Tensor) -> None:
        if not self(context).isfinite().all():
            known = "; ".join(f"{column.name}: {column.domain()}" for column in self.columns)
            raise FlowzooError(f"The context has an empty or unknown value. It takes {known}.")

    def example(self) -> dict[str, str]:
        return {
            column.name: column.shown(column.levels[0] if column.levels else float(center))
            for column, center in zip(self.given, self.scaler.center, strict=False)
        }

    def initialize(self, context: Tensor) -> None:
        self.scaler.initialize(context, "standard")

    def forward(self, context: Tensor) -> Tensor:
        context = context if context.is_floating_point() else context.double()
        scaled = self.scaler(context)
        if self.plain:
            return scaled
        parts = []
        for i, column in enumerate(self.columns):
            raw, part = context[:, i, None], scaled[:, i, None]
            if column.levels:
                places = torch.arange(len(column.levels), device=raw.device)
                hot = level_index(raw, column) == places
                part = hot.double().masked_fill(~hot.any(1, keepdim=True), torch.inf)
            parts.append(part.masked_fill(raw.isnan(), 0 if column.missing else torch.nan))
            if column.missing:
                parts.append(raw.isnan().double())
        return torch.cat(parts, 1)
