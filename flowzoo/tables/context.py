"""Given columns as the context that layers and priors see. An image's class is such a column."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import ContextCoder, Pattern, as_tensor
from flowzoo.tables import frames
from flowzoo.tables.columns import Column, level_index, plain_columns
from flowzoo.tables.patterns import find_pattern
from flowzoo.tables.scaler import Scaler


class GivenColumns(ContextCoder):
    """Numbers are standardized and categories one-hot, and an empty cell gets a flag of its own.

    A circular value is its cosine and its sine. An empty cell that was not expected stays NaN, and
    an unknown category becomes infinite. Without `given` columns, the
    context is `unnamed` plain numbers.
    """

    def __init__(self, given: list[Column], unnamed: int) -> None:
        super().__init__()
        self.given, self.columns = given, given or plain_columns(unnamed)
        self.width = self.observed = len(self.columns)
        self.scaler = Scaler(self.width)
        self.plain = not any(c.levels or c.missing or c.period for c in given)
        self.size = sum((len(c.levels or c.period) or 1) + c.missing for c in self.columns)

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

    def pattern(self, rows: Tensor, context: Tensor) -> Pattern:
        return find_pattern(rows, context) if self.plain else Pattern()

    def repeat(self, values: int) -> None:
        for column in self.given:
            if column.levels or column.missing or column.period:
                raise FlowzooError(
                    f"This summary takes plain numbers, but the given column '{column.name}' has "
                    "labels, empty cells or a period. Drop it, or set model.summary=mlp."
                )
        if self.width % values:
            raise FlowzooError(
                f"The {self.width} given columns are no whole number of observations with {values} "
                "values each. Change model.summary.values."
            )
        self.observed = values

    def initialize(self, context: Tensor) -> None:
        observations = Scaler(self.observed).to(self.scaler.center.device)
        observations.initialize(context.reshape(-1, self.observed), "standard")
        for name, fitted in observations.named_buffers():
            self.scaler.get_buffer(name).copy_(fitted.repeat(self.width // self.observed))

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
            elif column.period:
                angle = raw.double() * (math.tau / (column.period[1] - column.period[0]))
                part = math.sqrt(2) * torch.cat([angle.cos(), angle.sin()], 1)
            parts.append(part.masked_fill(raw.isnan(), 0 if column.missing else torch.nan))
            if column.missing:
                parts.append(raw.isnan().double())
        return torch.cat(parts, 1)
