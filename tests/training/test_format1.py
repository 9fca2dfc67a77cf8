import json
import shutil
from pathlib import Path

import pytest


def test_a_run_folder_of_format_1_resumes(cli):
    """It was stopped at step 24 of 32, and every later version must finish it. Never remake it."""
    shutil.copytree(Path(__file__).with_name("format1"), "run")
    status, _, err = cli("fit", "--resume", "--out", "run")
    assert (status, "Resuming from step 24" in err) == (0, True)
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["steps"] == 32
    assert metrics["val"]["log_prob"] == pytest.approx(-1.7617, abs=2e-3)  # of the unbroken run
