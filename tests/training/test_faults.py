"""Resuming, fine-tuning, and what must not cost a run."""

import errno
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import flowzoo
from flowzoo import runfolder
from flowzoo.api import configure
from flowzoo.runs import checkpoints
from flowzoo.runs.run import Run
from flowzoo.training.module import FlowModule

WORDS = ["rows.csv", "model.width=8", "trainer.max_epochs=3", "optim.patience=null"]
WORDS += ["model.depth=2"]


@pytest.fixture(autouse=True)
def table(cli, no_report):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = pd.DataFrame({"x": x, "y": x**2 + rng.normal(size=300) / 3, "n": rng.poisson(3, 300)})
    frame.to_csv("rows.csv", index=False)
    return frame


@pytest.fixture
def at_step(monkeypatch):
    """Runs an action once, in the middle of the step with that number. An epoch has 7."""
    actions, real = {}, FlowModule.training_step

    def training_step(self, *args):
        actions.pop(self.trainer.global_step + 1, lambda: None)()
        return real(self, *args)

    monkeypatch.setattr(FlowModule, "training_step", training_step)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_VOTES", 0)
    return actions


def files(folder):
    return {
        p: (p.read_bytes(), p.stat().st_mtime_ns) for p in Path(folder).rglob("*") if p.is_file()
    }


@pytest.mark.parametrize(
    "more",
    [
        [],
        ["model.dropout=0.2", "trainer.accumulate_grad_batches=2"],
        ["trainer.val_check_interval=3"],
    ],
)
def test_a_signal_at_every_step(cli, at_step, more):
    cli("fit", *WORDS, *more, "--out", "whole")
    steps = json.loads(Path("whole/metrics.json").read_text())["steps"]
    for step in range(1, steps + 1):
        number = (signal.SIGINT, signal.SIGTERM)[step % 2]
        at_step[step] = lambda number=number: os.kill(os.getpid(), number)
    statuses, err = [cli("fit", *WORDS, *more, "--out", "cut")[0]], ""
    while statuses[-1] and len(statuses) < 30:
        status, _, err = cli("fit", "--resume", "--out", "cut")
        statuses.append(status)
    assert (set(statuses), "Resuming from step" in err) == ({0, 130, 143}, True)
    assert (
        Path("cut/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    )
    curves = (
        pd.read_csv(f"{name}/history.csv")[["step", "val_log_prob"]] for name in ("cut", "whole")
    )
    pd.testing.assert_frame_equal(*curves)
    assert torch.load("cut/checkpoints/last.ckpt", "meta", weights_only=True)["global_step"] > 0


def test_max_steps_are_all_taken_after_stops_at_and_between_epochs(at_step):
    def train(name):
        changes = {"model.width": 8, "trainer.max_steps": 17, "optim.patience": None}
        plan = configure("rows.csv", "maf", changes)
        return Run(plan, Path(name), resume=True, progress=False, pictures=False).train()

    train("whole")
    for step in (7, 10, 14):
        at_step[step] = lambda: os.kill(os.getpid(), signal.SIGTERM)
        with pytest.raises(SystemExit):
            train("cut")
    assert train("cut").metrics["steps"] == 17
    assert (
        Path("cut/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    )
    curves = (
        pd.read_csv(f"{name}/history.csv")[["epoch", "step", "val_log_prob"]]
        for name in ("cut", "whole")
    )
    pd.testing.assert_frame_equal(*curves)


def test_what_resuming_refuses_and_that_a_finished_run_stays(cli, at_step, table):
    at_step[10] = lambda: os.kill(os.getpid(), signal.SIGTERM)
    assert "Stopped at step 10" in cli("fit", *WORDS, "--out", "run")[2]
    table.assign(x=table.x + 1e-6).to_csv("other.csv", index=False)
    before = files("run")
    for words, message in {
        ("--resume", "model.width=9"): "model.width has changed from 8 to 9",
        ("--resume", "--model", "cnf"): "has changed",
        ("--resume", "trainer.max_epochs=9"): "trainer.max_epochs",
        ("--resume", "data.path=other.csv"): "data or their split have changed",
        ("rows.csv",): "continue it with --resume",
    }.items():
        status, _, err = cli("fit", *words, "--out", "run")
        assert (status, message in err) == (2, True), err
    assert {p: v for p, v in files("run").items() if p.name != "lock"} == {
        p: v for p, v in before.items() if p.name != "lock"
    }
    Path("rows.csv").rename("moved.csv")
    assert (
        "Resuming from step 10." in cli("fit", "--resume", "--out", "run", "data.path=moved.csv")[2]
    )
    before = files("run")
    status, out, err = cli("fit", "--resume", "--out", "run", "data.path=moved.csv")
    assert (status, "already finished" in err, "Trained" in out, files("run")) == (
        0,
        True,
        True,
        before,
    )
    assert "no run to resume" in cli("fit", "--resume", "--out", "nowhere")[2]


def test_two_runs_cannot_share_a_folder(cli, at_step):
    at_step[3] = lambda: os.kill(os.getpid(), signal.SIGTERM)
    cli("fit", *WORDS, "--out", "run")
    with runfolder.held(Path("run"), numbered=False):
        assert "Another run is using" in cli("fit", "--resume", "--out", "run")[2]
    Path("run/checkpoints/last.ckpt").write_bytes(b"PK")
    assert "is damaged" in cli("fit", "--resume", "--out", "run")[2]


def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, at_step, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    real = os.fsync
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    at_step[10] = lambda: monkeypatch.setattr(os, "fsync", full)
    status, _, err = cli("fit", *WORDS, "--out", "run")
    assert (status, "No space left" in err, list(Path("run").rglob(".*"))) == (2, True, [])
    monkeypatch.setattr(os, "fsync", real)
    assert "Resuming from step 9." in cli("fit", "--resume", "--out", "run")[2]
    assert "Cannot write to" in cli("fit", *WORDS, "--out", "rows.csv/run")[2]


def test_fine_tuning_starts_from_the_trained_model(cli, table):
    cli("fit", *WORDS, "--out", "base")
    table.assign(y=table.y + 1)[["n", "y", "x"]].to_csv("new.csv", index=False)
    assert (
        cli(
            "fit",
            "new.csv",
            "--val",
            "new.csv",
            "--model",
            "base",
            "--out",
            "tuned",
            "trainer.max_epochs=10",
        )[0]
        == 0
    )
    start, end = (
        json.loads(cli("eval", name, "new.csv", "--json")[1])["log_prob"]
        for name in ("base", "tuned")
    )
    assert pd.read_csv("tuned/history.csv").val_log_prob[0] == pytest.approx(start)
    assert end > start + 0.1
    assert torch.equal(*(flowzoo.load(name).codec.scaler.center for name in ("base", "tuned")))
    assert cli("fit", "tuned/config.yaml", "--out", "again")[0] == 0
    assert (
        Path("again/model.safetensors").read_bytes() == Path("tuned/model.safetensors").read_bytes()
    )
    table.assign(n=0.5).to_csv("bad.csv", index=False)
    for words, message in {
        ("new.csv", "model.width=9"): "change nothing|keeps",
        ("bad.csv",): "outside its kind",
    }.items():
        status, _, err = cli("fit", *words, "--model", "base/model.safetensors")
        assert (status, any(part in err for part in message.split("|"))) == (2, True), err


@pytest.mark.parametrize("broken", ["init", "log"])
def test_a_failure_of_wandb_costs_no_run(cli, monkeypatch, broken):
    class Wandb:
        step, dir = 0, "run/wandb/files"

        def __getattr__(self, name):
            if name == broken:
                raise RuntimeError("the service went away")
            return lambda *args, **kwargs: self

    monkeypatch.setitem(sys.modules, "wandb", Wandb())
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    with pytest.warns(UserWarning, match="W&B failed"):
        flowzoo.fit(
            "rows.csv", out="run", overrides={"wandb.mode": "offline", "trainer.max_epochs": 1}
        )
    assert Path("run/metrics.json").exists()


def test_the_example_sweep_is_a_valid_command(cli):
    sweep = yaml.safe_load((Path(__file__).parents[2] / "docs/sweep.yaml").read_text())
    chosen = [
        f"{key}={spec.get('values', [spec.get('min')])[0]}"
        for key, spec in sweep["parameters"].items()
    ]
    words = [word for word in sweep["command"][1:] if word != "${args_no_hyphens}"]
    assert cli(*words, *chosen, "wandb.mode=disabled", "trainer.max_epochs=1")[0] == 0
    (history,) = Path("runs").glob("*/history.csv")
    assert sweep["metric"]["name"] in pd.read_csv(history)
