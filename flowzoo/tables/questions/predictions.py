"""A column's prediction for each row, as the columns that `predict` adds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError
from flowzoo.flow.noise import keyed_noise
from flowzoo.tables.codecs.forms import on_steps
from flowzoo.tables.columns import Column
from flowzoo.tables.frames import to_frame
from flowzoo.tables.questions.asking import Asking, Reply

MOST_QUANTILES = 999


def checked_quantiles(quantiles: Any) -> list[float]:
    try:
        shares = list(dict.fromkeys(map(float, np.ravel(quantiles))))
    except (TypeError, ValueError):
        shares = [np.nan]
    if not all(0 < share < 1 for share in shares) or len(shares) > MOST_QUANTILES:
        raise FlowzooError(
            f"Quantiles are up to {MOST_QUANTILES} numbers between 0 and 1, such as 0.05, "
            f"not {quantiles}."
        )
    return shares


def _cells(values: Tensor, column: Column, integers: bool) -> pd.Series:
    return to_frame(values.cpu().numpy()[:, None], [column], integers)[column.name]


def predictions(
    asking: Asking,
    rows: Rows,
    place: int,
    absent: Sequence[str],
    quantiles: list[float],
    integers: bool = False,
) -> Reply[pd.DataFrame]:
    """`integers` is as in `to_frame`."""
    columns = asking.codec.columns
    column, lacking = columns[place], torch.tensor([c.name in absent for c in columns])
    law, remarks = asking.predictive(rows.values, rows.context, place, lacking)
    found: dict[str, Any] = {}
    if not column.labelled:
        mean = law.mean
        if column.dates:
            found["mean"] = _cells(
                on_steps(mean, column) if column.rounded else mean, column, integers
            )
        else:
            found["mean"] = mean.cpu().numpy()
        numbers = replace(column, dtype="") if column.levels else column
        for share, values in zip(quantiles, law.icdf(np.array(quantiles)[:, None]), strict=True):
            found[f"q{share:.15g}"] = _cells(values, numbers, integers)
    if column.levels:
        probs = law.probs.cpu()
        likeliest = probs.new_tensor(column.points)[probs.nan_to_num().argmax(1)]
        found["likeliest"] = _cells(
            likeliest.where(probs[:, 0].isfinite(), np.nan), column, integers
        )
        for level, values in zip(column.levels, probs.T, strict=True):
            found[f"p_{column.shown(level)}"] = values.numpy()
    if column.name not in absent:
        truth = asking.codec.widened(rows.values.to(law.device))[:, place]
        known = truth >= 0 if column.labelled else truth.isfinite()  # a new label has no place
        assert rows.number is not None
        noise = keyed_noise(rows.number[:, None], (1,))[:, 0]
        found["pit"] = law.pit(truth.where(known, np.nan), noise).cpu().numpy()
    return Reply(pd.DataFrame({f"{column.name}_{key}": v for key, v in found.items()}), remarks)
