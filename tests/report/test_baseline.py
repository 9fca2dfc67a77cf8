"""The Gaussian that a model is compared with."""

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo.data.dataset import Rows
from flowzoo.report.checks import against_gaussian


@pytest.mark.parametrize("model", ["any-order", "maf"])
def test_it_counts_rounded_numbers_as_the_model_does(model):
    fine, coarse = np.random.default_rng(0).normal(size=(2, 2000))
    frame = pd.DataFrame({"fine": fine.round(3), "coarse": 25 * (20 * coarse).round()})
    flow = flowzoo.fit(frame, model, overrides={"trainer.max_steps": 20}, progress=False)
    rows = Rows(torch.tensor(frame.to_numpy()))
    assert against_gaussian(flow, rows, rows)["lead"]["log_prob"] == pytest.approx(0, abs=0.2)
