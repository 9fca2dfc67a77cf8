"""Choosing the rows by which a trained flow's p-values for outliers are set."""

import os
from pathlib import Path

import numpy as np
import torch

from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import Calibration, evaluating
from flowzoo.media import medium

FEWEST_ROWS = 20  # without training rows beside them
MOST_HELD, MOST_TRAINED = 5000, 1000


def calibration(flow: Flow, held: Rows, train: Rows | None = None) -> Calibration:
    """From rows that the flow was not trained on. It does not touch the global generator."""
    flow.codec.context_coder.check(held.context)  # refuses rows that lack theirs
    seen = len(held) + (0 if train is None else len(train))
    held = _some(held, MOST_HELD)
    sound = torch.ones(len(held), dtype=torch.bool)
    context = None if held.context is None else held.context.to(flow.device)
    for fault in flow.codec.faults(held.values.to(flow.device), context):
        sound &= ~fault.rows.cpu()
    if train is None and sound.sum() < FEWEST_ROWS:
        raise FlowzooError(
            f"Calibrating needs at least {FEWEST_ROWS} rows that the model can score, and there "
            f"are {int(sound.sum())}. `flowzoo score` says why a row has no score."
        )
    with evaluating(flow):
        others = None if train is None else _some(train, MOST_TRAINED)
        return medium(flow.codec.medium).calibrate(flow, held[sound], others, seen)


def _some(rows: Rows, count: int) -> Rows:
    """In random order, and none of weight zero."""
    weighty = None if rows.weight is None else rows.weight.nonzero()[:, 0]
    total = len(rows if weighty is None else weighty)
    chosen = torch.from_numpy(np.random.default_rng(0).choice(total, min(count, total), False))
    return rows[chosen if weighty is None else weighty[chosen]]


def check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise FlowzooError(f"{path} exists. Write the calibrated model to a new file.")
