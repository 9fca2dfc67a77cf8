"""Objectives and diagnostics come through hooks, and a fit leaves the process as it was."""

import os
import sys

import numpy as np
import pandas as pd
import pytest

import flowzoo

pytestmark = pytest.mark.usefixtures("no_report")

ROWS = np.random.default_rng(0).normal(size=(400, 1))


def test_a_plugins_objective_and_diagnostic(plugin, tmp_path):
    class Shifted(flowzoo.Objective):
        def __init__(self, flow, target=None, by: float = 0.0):
            super().__init__(flow, target)
            self.by = by

        def __call__(self, step):
            return self.flow.score(step.rows + self.by, step.context, step.noise)

    class Centre(flowzoo.Diagnostic):
        def measure(self, rows):
            return {"centre": float(self.flow.sample(2000).mean())}

    plugin(flowzoo_objectives={"shifted": Shifted}, flowzoo_diagnostics={"centre": Centre})
    changes = {"optim.objective": {"name": "shifted", "by": 1.0}, "metrics": ["centre"]}
    flowzoo.fit(ROWS, "maf", out=tmp_path, overrides=changes, progress=False)
    centre = pd.read_csv(tmp_path / "history.csv").centre
    assert (centre.iloc[0], centre.iloc[-1]) == pytest.approx((0, 1), abs=0.25)


def test_reverse_kl_needs_a_target():
    with pytest.raises(flowzoo.FlowzooError, match="fit_density"):
        flowzoo.fit(ROWS, overrides={"optim.objective": "reverse-kl"}, progress=False)


def test_a_fit_puts_back_what_wandb_changes(tmp_path):
    before = dict(os.environ), sys.excepthook
    changes = {"wandb.mode": "offline", "trainer.max_steps": 2}
    flowzoo.fit(ROWS, out=tmp_path, overrides=changes, progress=False)
    assert list(tmp_path.glob("wandb/offline-*"))
    assert {k: v for k, v in os.environ.items() if "WANDB" in k} == {
        k: v for k, v in before[0].items() if "WANDB" in k
    }
    assert sys.excepthook is before[1]
