import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import flowzoo

QUICK = ["trainer.max_epochs=2", "model.width=8"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A real run, through a new process and with the default, offline W&B."""
    folder = tmp_path_factory.mktemp("run")
    rows = np.random.default_rng(0).normal([5, -3], [2, 0.1], (300, 2))
    pd.DataFrame(rows, columns=["a", "$b^{"]).to_csv(folder / "rows.csv", index=False)
    command = [sys.executable, "-m", "flowzoo", "fit", "rows.csv", "wandb.mode=offline", *QUICK]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert "flowzoo sample runs/rows-unf" in done.stdout
    assert all(line.startswith(("Training", "Column", " ")) for line in done.stderr.splitlines())
    return folder / "runs/rows-unf"


@pytest.fixture
def rows(run):
    return run.parents[1] / "rows.csv"


def test_the_run_folder(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert (metrics["processes"], metrics["val"]["rows"]) == (1, 60)
    assert metrics["parameters"] == sum(w.numel() for w in flowzoo.load(run).parameters())
    assert pd.read_csv(run / "history.csv").epoch.tolist() == [0, 1, 2]
    assert Image.open(run / "samples.png").width > 500
    assert (run / "checkpoints/last.ckpt").is_file()
    (record,) = run.glob("wandb/offline-run-*/*.wandb")
    assert b"val_log_prob" in record.read_bytes()


def test_the_config_reruns_the_run(cli, run):
    assert cli("fit", run / "config.yaml", "--out", "again", "wandb.mode=disabled")[0] == 0
    assert Path("again/model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()


def test_eval_score_and_python_agree(cli, run, rows):
    assert (
        json.loads(cli("eval", run, "--json")[1])
        == json.loads((run / "metrics.json").read_text())["val"]
    )
    figures = json.loads(cli("eval", run / "model.safetensors", rows, "--json")[1])
    scores = pd.read_csv(io.StringIO(cli("score", run, rows)[1])).log_prob
    np.testing.assert_allclose(scores, flowzoo.load(run).log_prob(pd.read_csv(rows)), 1e-6)
    assert (figures["log_prob"], figures["stderr"]) == pytest.approx((scores.mean(), scores.sem()))


def test_score_passes_other_columns_through(cli, run):
    Path("new.csv").write_text("id,$b^{,a\n007,-3.0,5\n008,,5\n")
    status, out, err = cli("score", run, "new.csv")
    assert (status, out.splitlines()[2]) == (0, "008,,5,")
    assert out.startswith("id,$b^{,a,log_prob\n007,-3.0,5,")
    assert "is empty" in err


def test_sample(cli, run):
    first, same, other = (cli("sample", run, "-n", 500, "--seed", seed)[1] for seed in (1, 1, 2))
    assert first == same != other != cli("sample", run, "-n", 500)[1]
    frame = pd.read_csv(io.StringIO(first), float_precision="round_trip")
    np.testing.assert_allclose(frame.mean(), [5, -3], atol=0.5)
    for name in ("s.npy", "s.parquet", "s.png"):
        assert cli("sample", run, "-n", 500, "--seed", 1, "-o", name)[:2] == (0, "")
    assert np.array_equal(np.load("s.npy"), frame)
    assert cli("sample", run, "-n", 0)[1] == "a,$b^{\n"


@pytest.mark.parametrize("name", ["rows.txt", "rows.npy"])
def test_files_without_names(cli, name):
    data = np.random.default_rng(0).normal(size=(100, 3))
    (np.save if name.endswith("npy") else np.savetxt)(name, data)
    assert cli("fit", name, "--out", "run", "--drop", "x1", "--val", name, *QUICK)[0] == 0
    assert json.loads(cli("eval", "run", "--json")[1])["rows"] == 100
    assert list(flowzoo.load("run").sample_frame(1)) == ["x0", "x2"]


def test_plugins(cli):
    listed = {
        (item["kind"], item["name"]): item for item in json.loads(cli("plugins", "--json")[1])
    }
    assert listed["prior", "student-t"]["options"] == {"df": 5.0, "learn": False}
    assert "not the continuous" in listed["model", "cnf"]["summary"]
    assert "gauss-legendre" in cli("plugins")[1]


def snapshot(*folders):
    return {p: p.is_file() and p.read_bytes() for f in folders for p in Path(f).rglob("*")}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit ROWS model.widht=3", "model.width"),
        ("fit ROWS trainer.max_epoch=3", "trainer.max_epochs"),
        ("fit ROWS trainer.precision=7", "Lightning refuses"),
        ("fit ROWS trainer.max_time=10:00", "DD:HH:MM:SS"),
        ("fit ROWS trainer.val_check_interval=999", "at most"),
        ("fit ROWS --model RUN --drop a", "keeps the columns"),
        ("eval RUN wide.csv", "3 columns and no names"),
        ("fit ROWS --model nicee", "Did you mean 'nice'"),
        ("fit ROWS model.prior=logistc", "Did you mean 'logistic'"),
        ("fit ROWS model.depth=0", "no weights"),
        ("fit ROWS --drop c", "Unknown column 'c'"),
        ("fit ROWS --val missing.csv", "missing.csv"),
        ("fit ROWS --out RUN", "already holds a run"),
        ("fit ROWS --out ROWS", "is a file"),
        ("fit nice-mnsit", "Did you mean 'nice-mnist'"),
        ("fit missing.csv", "no file missing.csv"),
        ("fit infinite.csv", "column 'a' is infinite in data row 31"),
        ("fit short.csv", "at least 10 rows"),
        ("eval RUN infinite.csv", "infinite"),
        ("score RUN infinite.csv -o kept.csv", "infinite"),
        ("score RUN ROWS -o ROWS", "also an input"),
        ("score RUN short.csv", "no column"),
        ("sample damaged.safetensors -o kept.csv", "damaged"),
        ("sample RUN -o out.xlsx", "xlsx"),
        ("sample nowhere", "Unknown zoo model, model file or run folder"),
        ("eval RUN/model.safetensors", "names no data"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(cli, run, rows, words, message):
    Path("infinite.csv").write_text("".join(rows.read_text().splitlines(True)[:31]) + "inf,1\n")
    Path("short.csv").write_text("a\n1.5\n2.5\n")
    Path("wide.csv").write_text("0,5.5,-3.1\n1,4.5,-2.9\n")
    Path("kept.csv").write_text("precious")
    Path("damaged.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-9])
    before = snapshot(".", rows.parent)
    status, out, err = cli(
        *(w.replace("ROWS", str(rows)).replace("RUN", str(run)) for w in words.split())
    )
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith("Error: ")
    assert message in err.splitlines()[-1]
    assert snapshot(".", rows.parent) == before
