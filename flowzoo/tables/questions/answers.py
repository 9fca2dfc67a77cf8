"""The questions as `Flow` offers them, on DataFrames, mappings and arrays."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Fault
from flowzoo.flow.flow import Flow
from flowzoo.tables import frames
from flowzoo.tables.columns import Column
from flowzoo.tables.files.filling import filled_column
from flowzoo.tables.questions import naming
from flowzoo.tables.questions.asking import UNSURE, Asking
from flowzoo.tables.questions.conditions import conditions_of, sample_given
from flowzoo.tables.questions.predictions import checked_quantiles, predictions
from flowzoo.tables.questions.predictive import Predictive
from flowzoo.tables.remarks import Remarks
from flowzoo.tables.rows import for_codec, get_frame, labelled_names, to_rows, with_absent

PREDICTED_AT_ONCE = 1 << 13
CALLER = 4  # frames from the warning to the line that called the flow


def _warn(faults: list[Fault], lines: Collection[str] = ()) -> None:
    """Rows are counted from 1, as in a file."""
    remarks = Remarks()
    for fault in faults:
        remarks.add([fault], torch.arange(1, len(fault.rows) + 1))
    for line in [*lines, *remarks.lines()]:
        warnings.warn(line, stacklevel=CALLER)


def _is_one_row(data: Any) -> bool:
    return isinstance(data, pd.Series) or (isinstance(data, Mapping) and frames.is_one_row(data))


class Answers:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.asking = flow, Asking(flow)
        self.codec = self.asking.codec
        self.names = [column.name for column in self.codec.columns]

    def _frame(self, data: Any, strict: bool = True) -> pd.DataFrame:
        if isinstance(data, Mapping):
            if strict:
                naming.refuse_unknown(data, self.codec)
            data = frames.of_mapping(data)
        elif isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        return get_frame(data, for_codec(DataSettings(), self.codec), labelled_names(self.codec))

    def _rows(self, frame: pd.DataFrame) -> Rows:
        return to_rows(frame, self.codec, "The data", weighted=False)

    def _for_target(self, data: Any, name: Any) -> tuple[pd.DataFrame, Rows, int, list[str]]:
        frame, target = self._frame(data), naming.Target.of(name, self.codec)
        whole, absent = with_absent(frame, self.codec, target.unnamed, self.names)
        for line in (
            [] if isinstance(data, Mapping) else target.on_absent(absent, frame, self.codec)
        ):
            warnings.warn(line, stacklevel=CALLER)
        return frame, self._rows(whole), target.place, absent

    def predictive(self, data: Any, name: Any) -> Predictive:
        _, rows, place, absent = self._for_target(data, name)
        lacking = torch.tensor([name in absent for name in self.names])
        law, remarks = self.asking.predictive(rows.values, rows.context, place, lacking)
        _warn(remarks)
        return law

    def predict(self, data: Any, name: Any, quantiles: Any) -> pd.DataFrame:
        shares, remarks, parts = checked_quantiles(quantiles), Remarks(), []
        frame, rows, place, absent = self._for_target(data, name)
        for start in range(0, max(len(rows), 1), PREDICTED_AT_ONCE):
            some = rows[start : start + PREDICTED_AT_ONCE]
            part, faults = predictions(self.asking, some, place, absent, shares)
            remarks.add(faults, some.number)
            parts.append(part)
        _warn([], remarks.lines())
        return pd.concat(parts).set_axis(frame.index)

    def log_prob(self, data: Any, context: Any, names: Any) -> Tensor:
        places, unnamed, others = naming.Chosen.of(names, self.codec)
        frame = self._frame(data, strict=False)
        if isinstance(data, Mapping):
            naming.refuse_unknown({k: v for k, v in data.items() if k in unnamed}, self.codec)
        context = self.codec.context_coder.check(context, data)
        rows = self.codec.check(with_absent(frame, self.codec, unnamed, others)[0])
        if context is not None and context.shape[:-1] not in ((), (1,), (len(rows),)):
            raise FlowzooError(f"There are {len(rows)} rows but {len(context)} contexts.")
        log_prob, remarks = self.asking.log_prob(rows, context, places)
        _warn([remark for remark in remarks if remark.reason == UNSURE])
        log_prob = log_prob.to(self.flow.dtype)
        return log_prob[0] if _is_one_row(data) else log_prob

    def sample_frame(self, n: int, given: Any, temperature: float) -> pd.DataFrame:
        conditions = conditions_of(given, self.codec)
        rows, remarks = sample_given(self.asking, conditions, n, temperature)
        _warn(remarks)
        rows, context = rows.transpose(0, 1).flatten(0, 1), conditions.context
        return self.codec.sample_frame(rows, None if context is None else context.repeat(n, 1))

    def fill(self, data: Any, draws: int | None) -> pd.DataFrame:
        if draws is not None and not (hasattr(draws, "__index__") and draws >= 1):
            raise FlowzooError(f"draws must be a whole number from 1, not {draws!r}.")
        frame = self._frame(data)
        if isinstance(data, Mapping):
            frame = with_absent(frame, self.codec, None, self.names)[0]
        if draws and "draw" in frame.columns:
            raise FlowzooError("The data already have a column 'draw'. Rename it.")
        rows, copies = self._rows(frame), draws or 1
        filled, remarks = self.asking.fill(rows.values, rows.context, draws)
        _warn(remarks)
        gaps = rows.values.isnan()[:, None] & ~filled.cpu().isnan()
        places = frames.places_in(frame, [column.name for column in self.codec.table])
        places = [p for p, column in zip(places, self.codec.table, strict=True) if not column.given]
        result = (data if frames.is_frame(data) else frame).iloc[
            np.arange(len(frame)).repeat(copies)
        ]
        for i, (place, column) in enumerate(zip(places, self.codec.columns, strict=True)):
            if (where := gaps[..., i].flatten().numpy()).any():
                old = frame.iloc[np.arange(len(frame)).repeat(copies), place].reset_index(drop=True)
                values = np.where(where, filled[..., i].flatten().cpu().numpy(), np.nan)
                result.isetitem(place, _with_cells(old, values, where, column).array)
        result = result.copy()  # which joins its blocks again
        return result.assign(draw=np.arange(len(result)) % copies + 1) if draws else result


def _with_cells(old: pd.Series, values: np.ndarray, where: np.ndarray, column: Column) -> pd.Series:
    """The column with these values in its gaps, in its own type if that can hold them."""
    dtype = str(old.dtype) if old.dtype.kind == "M" else column.dtype
    new = frames.to_frame(values[:, None], [replace(column, dtype=dtype)], True)[column.name]
    if where.all() and not (old.dtype.kind == "f" and new.dtype.kind in "iuf"):
        return new
    if old.dtype.kind in "biuf" or isinstance(old.dtype, pd.StringDtype):
        return filled_column(old, new, where, None)
    if isinstance(old.dtype, pd.CategoricalDtype):
        old = old.cat.add_categories(
            pd.Index(new[where].unique().tolist()).difference(old.cat.categories)
        )
    cells = old.copy()
    cells[where] = new[where].tolist()
    return cells
