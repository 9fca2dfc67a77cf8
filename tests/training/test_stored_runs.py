"""Run folders that a release stopped midway, and that every later version must finish.

Never remake them. Each figure is that of the same run, unbroken.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("name", "words", "stopped", "steps", "log_prob"),
    [
        ("format1", [], 24, 32, -1.7617),
        ("format1-table", ["data.path=run/rows.csv"], 12, 20, -13.9231),
        ("format2", ["data.path=run/rows.csv"], 12, 24, -20.0693),
    ],
)
def test_a_released_run_folder_resumes(cli, name, words, stopped, steps, log_prob):
    shutil.copytree(Path(__file__).with_name(name), "run")
    status, _, err = cli("fit", "--resume", "--out", "run", *words)
    assert (status, f"Resuming from step {stopped}" in err) == (0, True), err
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["steps"] == steps
    assert metrics["val"]["log_prob"] == pytest.approx(log_prob, abs=2e-3)
    if name == "format1-table":  # its first weights stay the best, so look at the last ones too
        last = pd.read_csv("run/history.csv").val_log_prob.iloc[-1]
        assert last == pytest.approx(-13.98596, abs=2e-3)
