import shutil
from pathlib import Path

import pandas as pd
import pytest

from flowzoo.api import configure
from flowzoo.config.studies import read_study
from flowzoo.registry import entries

STUDY = """
source: mog1d
seeds: [0, 1]
set: {model: cnf-paper, trainer.max_epochs: 2, data.dataset.rows: 100, data.dataset.held_out: 50}
grid:
  model.width: [4, 8]
  rate:
    fixed: {optim.lr: 0.01}
    scaled: {optim.lr: "${flowzoo.divide:0.04, ${model.width}}"}
figures:
  curves: {y: [kl], x: epoch, columns: rate, log: [kl]}
  widths: {y: [test_kl], x: model.width}
"""


def stamps():
    return {path: path.stat().st_mtime_ns for path in Path("out/cells").glob("*/metrics.json")}


def test_a_users_study_runs_only_what_is_missing(cli):
    Path("mine.yaml").write_text(STUDY)
    assert cli("study", "mine.yaml", "--out", "out", "--workers", 2)[0] == 0
    results = pd.read_csv("out/results.csv")
    by_cell = results.set_index(["model.width", "rate", "seed"]).sort_index().test_log_prob
    assert len(by_cell) == 8
    assert by_cell[4, "fixed", 0] == by_cell[4, "scaled", 0] != by_cell[4, "fixed", 1]
    assert by_cell[8, "fixed", 0] > by_cell[8, "scaled", 0]
    assert {path.name for path in Path("out").glob("*.png")} == {"curves.png", "widths.png"}

    before = stamps()
    first, second, *others = before
    first.unlink()  # as an interrupted cell leaves it
    shutil.rmtree(second.parent)
    assert cli("study", "mine.yaml", "--out", "out", "--workers", 1)[0] == 0
    assert [path for path in before if stamps()[path] == before[path]] == others
    assert pd.read_csv("out/results.csv").test_log_prob.equals(results.test_log_prob)

    changes = ["seeds=[0]", "model.width=[4]", "rate=fixed", "trainer.max_epochs=3"]
    assert cli("study", "mine.yaml", "--out", "out", *changes)[0] == 0
    assert pd.read_csv("out/results.csv").steps.tolist() == [9]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("model.width: [4, 8]", "model.widht: [4, 8]", "model.width"),
        ("[4, 8]", "[4, -8]", "whole number"),
        ("[4, 8]", "4", "list of values"),
        ("columns: rate", "columns: rat", "Did you mean 'rate'"),
        ("seeds", "seds", "seeds"),
        ("source: mog1d", "", "'source' is missing"),
    ],
)
def test_mistakes_stop_a_study_before_any_work(cli, old, new, message):
    Path("mine.yaml").write_text(STUDY.replace(old, new))
    status, _, err = cli("study", "mine.yaml", "--out", "out")
    assert (status, message in err, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize("name", [entry.name for entry in entries("study")])
def test_every_cell_of_a_bundled_study_is_valid_and_distinct(name):
    study = read_study(name, seeds=[0])
    cells = study.cells({})
    assert len({str(cell.labels) for cell in cells}) == len(cells)
    for cell in cells:
        assert configure(study.source, None, cell.overrides).config.model["name"].endswith("-paper")
