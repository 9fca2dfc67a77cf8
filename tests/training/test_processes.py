"""Real processes: on gloo, and on NCCL too where there are two GPUs."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo.registry import entries

ACCELERATORS = ["cpu", *["cuda"] * (torch.cuda.device_count() >= 2)]
FIT = [sys.executable, "-m", "flowzoo", "fit"]
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}

# Every model in one launch, since starting the processes takes longer than the training.
EVERY_MODEL = """
import flowzoo.cli
flowzoo.cli.tune_process()

import json, sys, numpy as np, pandas as pd, torch, flowzoo
from flowzoo.training import optimizers
from flowzoo.runs.callbacks import KeepBest

devices, accelerator = int(sys.argv[1]), sys.argv[2]
if sys.platform != "win32":  # where Python is such a wrapper already
    sys.executable = "./python"
rng = np.random.default_rng(0)
x = rng.lognormal(size=152)
y = np.where(x > 3, np.nan, x + rng.normal(size=152))
table = pd.DataFrame({"x": x, "n": rng.poisson(x), "y": y})
images = rng.integers(256, size=(152, 1, 4, 4), dtype=np.uint8)
torch.set_default_dtype(torch.float64)  # so that rounding cannot hide a difference, or make one
optimizers.has_bfloat16 = lambda device: False

def record(self, trainer, module):
    weights = torch.cat([v.double().flatten() for v in module.flow.state_dict().values()])
    torch.save((weights.cpu(), module.latest), f"{name}-{devices}-{trainer.global_rank}.pt")

KeepBest.on_train_end = record
jobs = [(m, m, images if m == "glow" else table) for m in sys.argv[3:]]
for name, model, data in [*jobs, ("images", "nice", images)]:
    changes = {"model.width": 8, "trainer.max_epochs": 2, "data.batch_size": 25}
    changes |= {"trainer.devices": devices, "trainer.accelerator": accelerator}
    changes |= {"model.depth": 2} if model in ("glow", "realnvp", "bnaf", "umnn") else {}
    if model == "any-order":  # each process drops other units; and one network rests in turn
        changes |= {"model.dropout": 0.0, "model.question_width": 8, "optim.objective.every": 2}
    flowzoo.fit(data[2:], model, val=data[:2], overrides=changes, progress=False)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def start(command, folder, **variables):
    environment = os.environ | LOOPBACK | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*map(str, command)], cwd=folder, env=environment, **pipes)


def finish(*runs):
    printed = [run.communicate(timeout=240) for run in runs]
    assert [run.returncode for run in runs] == [0] * len(runs), printed
    return "".join(out for out, _ in printed), "".join(err for _, err in printed)


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_replicas_stay_identical_and_equal_one_process(tmp_path, accelerator):
    """A batch of 25 divides unevenly, and on three processes one has no validation row.

    Each is a batch job without srun, whose Python is a wrapper that starts the real one.
    """
    job = {"SLURM_NTASKS": "1", "SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "fit", "SLURM_PROCID": "0"}
    (tmp_path / "python").write_text(f'#!/bin/sh\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    (tmp_path / "python").chmod(0o755)
    (tmp_path / "every.py").write_text(EVERY_MODEL)
    models = [entry.name for entry in entries("model")]
    counts = (1, 2, 3) if accelerator == "cpu" else (1, 2)
    trained = {1: models, 2: models, 3: ["any-order", "unf"]}
    for count in counts:
        command = [sys.executable, "every.py", count, accelerator, *trained[count]]
        finish(start(command, tmp_path, **job))
    for count in counts[1:]:
        for name in [*trained[count], "images"]:
            alone, figures = torch.load(tmp_path / f"{name}-1-0.pt")
            replicas = [torch.load(tmp_path / f"{name}-{count}-{rank}.pt") for rank in range(count)]
            for weights, latest in replicas:
                assert torch.equal(weights, replicas[0][0]), name
                assert latest == pytest.approx(figures, rel=1e-6), name
            torch.testing.assert_close(replicas[0][0], alone, atol=1e-6, rtol=1e-6, msg=name)


@pytest.fixture
def words(tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(301, 2)))
    return ["rows.npy", "model.width=8", "trainer.max_epochs=2", "data.test=rows.npy"]


def check_one_run(folder, printed):
    (run,) = (folder / "runs").iterdir()
    metrics = json.loads((run / "metrics.json").read_text())
    expected = flowzoo.load(run).log_prob(np.load(folder / "rows.npy")).double().mean().item()
    assert (metrics["processes"], metrics["test"]["rows"]) == (2, 301)
    assert metrics["test"]["log_prob"] == pytest.approx(expected)
    assert pd.read_csv(run / "history.csv").val_log_prob[
        metrics["best_step"] // 7
    ] == pytest.approx(metrics["val"]["log_prob"])
    assert (printed[0].count("Trained"), printed[1].count("Column"), printed[1].count(" 1/14")) == (
        1,
        1,
        1,
    )
    return run


@pytest.mark.parametrize("accelerator", ACCELERATORS)
def test_two_torchrun_nodes(tmp_path, words, accelerator):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launcher += [
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
        "--local-addr=127.0.0.1",
    ]
    words = [*FIT[1:], *words, f"trainer.accelerator={accelerator}", "wandb.mode=offline"]
    nodes = [
        start([*launcher, f"--node-rank={n}", *words], tmp_path, CUDA_VISIBLE_DEVICES=str(n))
        for n in (0, 1)
    ]
    assert len(list(check_one_run(tmp_path, finish(*nodes)).glob("wandb/offline-run-*"))) == 1


def test_tasks_with_the_variables_that_srun_sets(tmp_path, words):
    job = {
        "SLURM_NTASKS": "2",
        "SLURM_NNODES": "1",
        "SLURM_NTASKS_PER_NODE": "2",
        "SLURM_NODEID": "0",
        "SLURM_JOB_NAME": "fit",
    }
    job |= {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_ID": "0",
        "SLURM_NODELIST": "127.0.0.1",
        "MASTER_PORT": free_port(),
    }
    command = [*FIT, *words, "trainer.accelerator=cpu"]
    tasks = [start(command, tmp_path, **job, SLURM_PROCID=n, SLURM_LOCALID=n) for n in "01"]
    check_one_run(tmp_path, finish(*tasks))


@pytest.mark.skipif(sys.platform != "linux", reason="finds the other rank through /proc")
def test_when_a_rank_dies_the_other_fails(tmp_path, words):
    endless = ["trainer.max_epochs=100000", "optim.patience=null", "trainer.devices=2"]
    run = start([*FIT, *words, *endless, "trainer.accelerator=cpu", "--out", "run"], tmp_path)
    try:
        while not (tmp_path / "run/checkpoints/last.ckpt").exists() and run.poll() is None:
            time.sleep(0.1)
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(FileNotFoundError, ProcessLookupError):  # any may end at any moment
                if f"PPid:\t{run.pid}\n" in (process / "status").read_text():
                    os.kill(int(process.name), signal.SIGKILL)
        run.communicate(timeout=60)
    finally:
        run.kill()
    assert run.returncode != 0
    assert not (tmp_path / "run/metrics.json").exists()


@pytest.mark.parametrize(
    ("processes", "kills"),
    [(1, 1), *(pytest.param(*case, marks=pytest.mark.thorough) for case in [(1, 4), (2, 2)])],
)
def test_killed_runs_resume_to_the_same_weights(tmp_path, monkeypatch, processes, kills):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import kills as benchmark

    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    benchmark.prepare(tmp_path)
    events = list(benchmark.trial(tmp_path, kills, processes, epochs=10))
    assert len(events) == kills
    assert any(step for _, step in events)
