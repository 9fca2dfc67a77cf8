"""What a run tells of its checks: in the terminal, metrics.json, the page and the pictures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo.data.dataset import Rows
from flowzoo.flow.codec import Fault
from flowzoo.report.checks import against_gaussian
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import Layout, TableCodec
from flowzoo.tables.columns import plain_columns
from flowzoo.tables.pictures import table_figure


@pytest.mark.filterwarnings("ignore:Glyph")
def test_an_untrained_model_is_told_everywhere(cli, monkeypatch):
    def rule(self, rows, context):
        return [Fault("<i>Private</i> is on the right", rows[:, 0] < 0)]

    monkeypatch.setattr(TableCodec, "broken_rules", rule)
    angle = np.random.default_rng(0).uniform(0, 7, 600)
    pd.DataFrame({"<u>\x1b[2J": np.cos(angle), "y": np.sin(angle)}).to_csv("ring.csv", index=False)
    untrained = "trainer.max_steps=1", "model.width=8"
    status, out, _ = cli("fit", "ring.csv", "--out", "run", *untrained)
    metrics, page = (Path("run", name).read_text() for name in ("metrics.json", "report.html"))
    report = json.loads(metrics)["report"]
    assert (status, report["verdicts"]["detector"], report["verdicts"]["rules"]) == (
        0,
        "watch",
        "watch",
    )
    assert report["detector_auc"] > 0.9
    assert report["broken_rules"] == pytest.approx(0.5, abs=0.1)
    assert set(report["detector_columns"]) == {"<u>\x1b[2J", "y"}
    watched = [report["messages"][k] for k, mark in report["verdicts"].items() if mark == "watch"]
    assert [line[12:] for line in out.splitlines() if line.startswith("Watch")] == watched
    assert page.count("<b>Watch</b>") == len(watched)
    assert "\x1b" not in out
    assert "Private" not in metrics
    assert "&lt;i&gt;Private" in page
    assert "<u>" not in page


def test_a_poor_prior_is_caught(tmp_path):
    changes = {
        "model.depth": 0,
        "model.prior": "student-t",
        "model.prior.df": 1,
        "trainer.max_steps": 1,
    }
    flowzoo.fit(torch.randn(3000, 1), "nice-paper", out=tmp_path, overrides=changes, progress=False)
    found = json.loads((tmp_path / "metrics.json").read_text())["report"]["verdicts"]
    assert {found[name] for name in ("likelihood", "calibration", "detector")} == {"watch"}


def test_the_gaussian_is_fitted_through_the_smooth_codec(monkeypatch):
    flow, other = flowzoo.build("maf", 2), SpreadCodec(Layout(plain_columns(2)))
    train, held = (Rows(5 + 3 * torch.randn(2000, 2).double()) for _ in range(2))
    monkeypatch.setattr(flow.codec, "smooth", lambda: other)
    monkeypatch.setattr(flow.codec, "encode", lambda rows: (0 * rows, 0))
    gaussian = against_gaussian(flow, train, held)["gaussian"]
    assert gaussian["log_prob"] == pytest.approx(-np.log(2 * np.pi * np.e * 9), abs=0.1)
    assert other.scaler.center.tolist() == pytest.approx([5, 5], abs=0.3)


def test_pairs_have_ticks_and_show_data_and_samples_the_same_way_round():
    rows = Rows(torch.randn(50, 3) + torch.tensor([0, 100, 200]))
    panels = table_figure(flowzoo.build("maf", 3), rows, rows).axes
    pairs = [axes.lines[0].get_xydata().tolist() for axes in panels if axes.lines]
    assert len(pairs) == 6
    assert pairs[:3] == pairs[3:]
    rim = [axis for axes in panels for axis in (axes.xaxis, axes.yaxis) if axis.get_visible()]
    assert sorted(axis.get_label_text() for axis in rim) == ["x0"] * 2 + ["x1"] * 4 + ["x2"] * 4
    for axis in rim:
        middle = 100 * int(axis.get_label_text()[1])
        assert sum(abs(tick - middle) < 5 for tick in axis.get_majorticklocs()) >= 2
