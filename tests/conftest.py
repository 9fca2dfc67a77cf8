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


@pytest.fixture
def plugin():
    """Registers hooks, given as their results, for one test."""
    import flowzoo
    from flowzoo.registry import discovery

    def register(package="test-plugin", **results):
        hooks = {name: flowzoo.hookimpl(lambda *, r=r: r) for name, r in results.items()}
        flowzoo.register(
            type("Plugin", (), {k: staticmethod(v) for k, v in hooks.items()}), package
        )

    yield register
    discovery._registry.cache_clear()
