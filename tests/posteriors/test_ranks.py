"""Coverage and ranks, on Gaussian posteriors whose faults are known; and the corner plot."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.contour import ContourSet
from torch.distributions import MultivariateNormal

from flowzoo.data.dataset import Rows
from flowzoo.report.ranks import rank
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import Layout
from flowzoo.tables.columns import Column, plain_columns
from flowzoo.tables.corner import corner_figure


def posterior(spread=1.0, bias=0.0, correlation=0.9, whole=False):
    covariance = spread**2 * torch.tensor([[1, correlation], [correlation, 1]])

    def sample(n, context):
        rows = MultivariateNormal(context + bias, covariance).sample((n,))
        return rows.round() if whole else rows

    return SimpleNamespace(
        codec=SpreadCodec(Layout(plain_columns(2), context=2)),
        sample=sample,
        log_prob=lambda x, context: MultivariateNormal(context + bias, covariance).log_prob(x),
    )


def verdicts(model, rows=1500, truth=None):
    context = 3 * torch.randn(rows, 2)
    return rank(model, Rows((truth or posterior()).sample(1, context)[0], context)).verdicts()


@pytest.mark.parametrize(
    ("fault", "coverage", "ranks", "word"),
    [
        ({}, "good", "good", "hold their share"),
        ({"spread": 0.75}, "watch", "watch", "over-confident"),
        ({"spread": 1.4}, "watch", "watch", "too cautious"),
        ({"correlation": 0.97}, "watch", "good", "over-confident"),
    ],
)
def test_planted_faults(fault, coverage, ranks, word):
    found = verdicts(posterior(**fault))
    assert (found["joint_coverage"].mark, found["ranks"].mark) == (coverage, ranks)
    assert word in found["joint_coverage"].text


def test_a_bias_names_its_column():
    mark, text = verdicts(posterior(bias=torch.tensor([0, 0.4])))["ranks"]
    assert (mark, "'x1'" in text) == ("watch", True)


def test_ties_and_few_rows_raise_no_alarm():
    rounded = posterior(spread=0.4, whole=True)
    assert {verdict.mark for verdict in verdicts(rounded, truth=rounded).values()} == {"good"}
    assert {verdict.mark for verdict in verdicts(posterior(), rows=15).values()} == {"unsure"}


def test_a_corner_plots_regions_hold_their_share():
    columns = [Column("size"), Column("phase", "bounded", period=[-np.pi, np.pi])]
    normal = torch.randn(10_000, 2).double()
    rows = torch.stack([normal[:, 0], (0.2 * normal[:, 1]) % (2 * np.pi) - np.pi], 1)
    _, pair, phase = corner_figure(columns, rows).axes
    lines = [part for part in pair.collections if isinstance(part, ContourSet)][-1]
    for path, share in zip(lines.get_paths(), (0.95, 0.68), strict=True):
        radius = np.sqrt(-2 * np.log(1 - share))
        assert np.ptp(path.vertices, axis=0) / 2 == pytest.approx([radius, 0.2 * radius], rel=0.07)
    assert phase.get_title().replace("-", "") == "phase\n3.14 +0.20 −0.20"


def test_from_a_file_to_its_report_and_a_corner_plot(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 2)), columns=["seen", "size"])
    table.assign(kind=rng.choice(["$a", "$b$"], 80)).to_csv("rows.csv", index=False)
    words = "--target", "size,kind", "model.summary=mlp", "trainer.max_steps=2", "--out", "run"
    assert cli("fit", "rows.csv", *words)[0] == 0
    report = json.loads(Path("run/metrics.json").read_text())["report"]
    assert {"joint_coverage", "ranks"} <= report["verdicts"].keys()
    assert (list(report["rank_gaps"]), Path("run/ranks.png").exists()) == (["size", "kind"], True)
    assert cli("sample", "run", "--given", "seen=1", "-n", 200, "-o", "corner.png")[0] == 0
    assert Path("corner.png").read_bytes().startswith(b"\x89PNG")
