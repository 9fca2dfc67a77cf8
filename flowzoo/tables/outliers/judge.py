"""The answer to `flow.outliers` for a table."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import calibration_of, evaluating
from flowzoo.tables.frames import is_frame
from flowzoo.tables.outliers.blame import oddest_columns
from flowzoo.tables.outliers.oddness import Oddness

ODD = 0.05  # below this p-value, a row is worth a close look
CELLS_AT_ONCE = 1 << 20


class Judge:
    """Draws the model's samples once, and then answers for any rows."""

    def __init__(self, flow: Flow, explain: bool = True) -> None:
        self.flow, self.calibration, self.explain = flow, calibration_of(flow), explain
        codec: Any = flow.codec
        with evaluating(flow):
            self.oddness = Oddness.restore(flow, self.calibration)
        columns = codec.columns + codec.context_coder.columns
        self.names = pd.Index([c.name if c.label is None else c.label for c in columns])

    def __call__(self, rows: Tensor, context: Tensor | None) -> pd.DataFrame:
        """For flat rows, with a context for each."""
        p_value, column = np.ones(len(rows)), np.zeros(len(rows), int)
        size = max(1, CELLS_AT_ONCE // len(self.names))
        with evaluating(self.flow):
            for part in (slice(i, i + size) for i in range(0, len(rows), size)):
                given = None if context is None else context[part].to(self.flow.device)
                found = self._judged(rows[part].to(self.flow.device), given)
                p_value[part], column[part] = (values.cpu().numpy() for values in found)
        names = {"oddest_column": self.names[column]} if self.explain else {}
        return pd.DataFrame({"p_value": p_value} | names)

    def _judged(self, rows: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor]:
        """A cell that cannot occur gives 0. A gap that was never seen is as rare as that."""
        outside, unknown = self.oddness.codec.faulty_cells(rows, context)
        impossible, sound = outside.any(1), ~(outside | unknown).any(1)
        column = outside.where(impossible[:, None], unknown).byte().argmax(1)
        p_value = (~impossible).double() / (self.calibration.rows + 1)
        rows, context = rows[sound], None if context is None else context[sound]
        if len(rows):
            found = self.calibration.p_values(self.oddness(rows, context)).to(rows.device)
            p_value[sound] = found
            if self.explain:
                column[sound] = oddest_columns(self.oddness, rows, context, found < ODD)
        return p_value, column


def outliers(flow: Flow, data: Any, context: Any, explain: bool) -> pd.DataFrame:
    judge, codec = Judge(flow, explain), flow.codec
    rows, context = codec.check(data), codec.context_coder.check(context, data)
    if rows.ndim > 2:
        raise FlowzooError(f"A table has rows and columns, not shape {tuple(rows.shape)}.")
    rows = torch.atleast_2d(
        rows.detach() if rows.dtype == torch.float32 else rows.double().detach()
    )
    if context is not None:
        if context.shape[:-1] not in ((), (1,), (len(rows),)):
            raise FlowzooError(
                f"There are {len(rows)} rows but {tuple(context.shape[:-1])} contexts."
            )
        context = context.detach().expand(len(rows), -1)
    found = judge(rows, context)
    indexed = is_frame(data) or (isinstance(data, pd.Series) and len(data) == len(found))
    return found.set_axis(data.index) if indexed else found
