"""Fits from a SLURM job, a notebook and threads."""

import json
import os
import re
import shlex
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo.runs.trainer import trial_trainer
from flowzoo.runs.workers import needs_workers

ROWS = np.random.default_rng(0).normal(size=(100, 2))
JOB = {"SLURM_JOB_ID": "1", "SLURM_JOB_NAME": "fit", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
JOB |= {"SLURM_NODEID": "0", "SLURM_NODELIST": "127.0.0.1"}


def fit(seed=0, **trainer):
    trainer = {"max_steps": 3, "accelerator": "cpu"} | trainer
    changes = {"trainer": trainer, "model.width": 8, "model.depth": 1, "optim.patience": None}
    return flowzoo.fit(ROWS, "maf", seed=seed, overrides=changes, progress=False).log_prob(ROWS)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    def enter(tasks, step=None):
        variables = JOB | {"SLURM_NTASKS": tasks, "SLURM_NTASKS_PER_NODE": tasks}
        for name, value in (variables | ({} if step is None else {"SLURM_STEP_ID": step})).items():
            monkeypatch.setenv(name, str(value))

    monkeypatch.chdir(tmp_path)
    return enter


def test_a_checkpoint_that_lies_about_is_not_loaded(slurm):
    expected = fit()
    slurm(tasks=1, step=0)
    Path("hpc_ckpt_1.ckpt").write_text("another run's")
    assert torch.equal(fit(), expected)
    assert torch.equal(fit(default_root_dir="."), expected)


@pytest.mark.parametrize(("tasks", "step"), [(1, None), (4, None), (1, 0), (4, 0xFFFFFFFA)])
def test_a_job_without_srun_tasks_starts_its_own_processes(slurm, tasks, step):
    slurm(tasks, step)
    cluster = trial_trainer({"accelerator": "cpu", "devices": 2}).strategy.cluster_environment
    assert not cluster.creates_processes_externally
    assert trial_trainer({}).world_size == 1


@pytest.mark.parametrize(
    ("step", "trainer", "message"),
    [(None, {"num_nodes": 2}, "needs a launcher"), (0, {"devices": 3}, "started 2 processes")],
)
def test_no_run_waits_for_processes_that_nobody_starts(slurm, step, trainer, message):
    slurm(2, step)
    with pytest.raises(flowzoo.FlowzooError, match=message):
        fit(**trainer)


def test_fits_in_threads_equal_those_in_turn():
    before = dict(os.environ), list(warnings.filters), torch.get_rng_state().tolist()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, (1, 2)))
        assert needs_workers(
            pool.submit(trial_trainer, {"accelerator": "cpu", "devices": 2}).result()
        )
    assert all(map(torch.equal, together, map(fit, (1, 2))))
    assert (dict(os.environ), warnings.filters, torch.get_rng_state().tolist()) == before


@pytest.mark.parametrize("strategy", ["ddp_notebook", "ddp_fork", "ddp_spawn"])
def test_lightnings_forking_strategies_use_the_same_workers(strategy):
    assert needs_workers(trial_trainer({"accelerator": "cpu", "devices": 2, "strategy": strategy}))


@pytest.mark.usefixtures("no_report")
def test_the_commands_in_the_docs_as_from_a_notebook(plugin, cli, monkeypatch):
    """The first has two devices, and must agree with the second, which has one."""

    class Noted(flowzoo.Diagnostic):
        def measure(self, rows):
            warnings.warn("from the first rank", stacklevel=1)
            return {}

    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    lines = "".join(re.findall(r"```bash\n(.*?)```", page, re.DOTALL)).splitlines()
    first, *others = (shlex.split(line, comments=True)[1:] for line in lines)
    for name in ("rows.csv", "new.csv"):
        pd.DataFrame({"x": ROWS[:, 0]}).to_csv(name, index=False)
    plugin(flowzoo_diagnostics={"noted": Noted})
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    short = ["trainer.max_steps=4", "optim.patience=null", "optim.name=adam"]
    before = dict(os.environ)

    status, out, err = cli(*first, *short, "metrics=[noted]")
    assert (status, "Trained" in out, err.count("4/4")) == (0, True, 1), err
    assert "Warning: from the first rank" in err
    assert (dict(os.environ), torch.distributed.is_initialized()) == (before, False)
    assert json.loads(Path("runs/rows-unf/metrics.json").read_text())["processes"] == 2

    assert [cli(*words, *short)[0] for words in others] == [0, 0, 0]
    two, one = (pd.read_csv(f"runs/{name}/history.csv") for name in ("rows-unf", "old"))
    np.testing.assert_allclose(two.val_log_prob, one.val_log_prob, atol=1e-3)
