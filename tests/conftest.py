import os
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Before torch is imported: each test worker, and each command that it starts, gets one core.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["WANDB_MODE"] = "disabled"


@pytest.fixture(autouse=True)
def seed_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process and an empty folder: (status, stdout, stderr)."""
    from flowzoo.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["flowzoo", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run
