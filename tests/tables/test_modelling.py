"""Default fits on tables whose truth is known."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import flowzoo
from flowzoo.tables.files import read_table

SMALL = {"model.width": 32}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A group decides a column's mean, whether it is empty, and whether another is capped."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("planted")
    group = rng.choice(["a", "<b>", "=c()"], 3000)
    level = pd.Series(group).map({"a": 0, "<b>": 1, "=c()": 2}).to_numpy()
    size = 3.0 * level + rng.normal(size=3000)
    frame = pd.DataFrame(
        {
            "id": np.arange(3000),
            "group": group,
            "<script>size": np.where(rng.random(3000) < 0.5 * (level == 1), np.nan, size),
            "pay": np.minimum(rng.lognormal(level == 2, 0.5), 2.5),
            "kids": rng.poisson(1 + level),
        }
    )
    frame.to_csv(folder / "rows.csv", index=False)
    flowzoo.fit(folder / "rows.csv", out=folder / "run", overrides=SMALL, progress=False)
    return folder, frame


def test_planted_dependences_are_in_the_samples(cli, planted):
    folder, frame = planted
    text = cli("sample", folder / "run", "-n", 6000, "--seed", 0)[1]
    assert text.startswith("id,group,<script>size,pay,kids\n")
    assert not re.search(r"(^|,)=|\.0$", text, re.MULTILINE), "no formula, and kids are whole"
    samples = pd.read_csv(io.StringIO(text.replace("'=", "=")))

    def by_group(table):
        size = table["<script>size"]
        facts = {
            "empty": size.isna(),
            "capped": table.pay == 2.5,
            "size": size / 5,
            "kids": table.kids / 3,
        }
        return pd.DataFrame(facts).groupby(table.group).mean()

    assert (by_group(samples) - by_group(frame)).abs().max().max() < 0.07
    assert 0 < samples.pay.min() < samples.pay.max() == 2.5


def test_score_says_why_and_eval_counts_apart(cli, planted):
    Path("new.csv").write_text(
        "KIDS;pay;<script>size;group\n1;1,5;0;a\n1,5;1;0;a\n0,5;1;0;z\n;1;0;a\n"
    )
    status, out, err = cli("score", planted[0] / "run", "new.csv")
    scores = pd.read_csv(io.StringIO(out))
    assert (status, scores.pay[0], scores.log_prob[1:3].tolist()) == (0, 1.5, [-np.inf] * 2)
    for reason in (
        "Rows 2, 3: log_prob -inf, because 'kids'",
        "Row 4: no",
    ):
        assert reason in err
    figures = json.loads(cli("eval", planted[0] / "run", "new.csv", "--json")[1])
    assert (figures["rows"], figures["outside"], figures["incomplete"]) == (1, 2, 1)
    assert figures["log_prob"] == pytest.approx(scores.log_prob[0])


def test_fill_changes_only_the_empty_cells(cli, planted):
    Path("new.csv").write_text(
        "id,group,<script>size,pay,kids\n007,,6.10,2.5,3\n008,<b>,NA,1,\n009,a,,1,1.5\n"
    )
    status, _, err = cli("fill", planted[0] / "run", "new.csv", "-o", "out.csv")
    first, second, third = (
        line.split(",") for line in Path("out.csv").read_text().splitlines()[1:]
    )
    assert (status, first, third) == (
        0,
        ["007", "'=c()", "6.10", "2.5", "3"],
        ["009", "a", "", "1", "1.5"],
    )
    assert float(second[2]) == pytest.approx(3, abs=0.6)
    assert second[4] in ("1", "2"), "41% of a Poisson(2) lie at 1 or below"
    assert "Filled 3 empty cells" in err
    assert cli("fill", planted[0] / "run", "new.csv", "--draws", 5, "-o", "out.parquet")[0] == 0
    drawn = read_table(Path("out.parquet"))
    assert drawn.draw.tolist() == [1, 2, 3, 4, 5] * 3
    assert drawn["<script>size"][5:10].nunique() > 1


def test_the_report_is_one_page_of_escaped_text(planted):
    page = (planted[0] / "run/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;size" in page
    assert "&lt;b&gt;" in page
    assert set(re.findall(r'(?:src|href)="(.{10})', page)) == {"data:image"}
    for phrase in ("better than a Gaussian", "hardly tell", "follow the prior", "identifier"):
        assert phrase in page


def conditional(count, seed):
    rng = np.random.default_rng(seed)
    x, side = rng.uniform(-2, 2, count), rng.choice(["left", "right"], count)
    mean, std = np.sin(2 * x) + 2 * (side == "left"), 0.3 + 0.1 * x
    y = rng.normal(mean, std)
    return pd.DataFrame({"x": x, "y": y, "side": side}), scipy.stats.norm.logpdf(
        y, mean, std
    ).mean()


def test_a_known_conditional_density(cli):
    conditional(4000, 0)[0].to_csv("rows.csv", index=False)
    status, out, _ = cli("fit", "rows.csv", "--given", "x,side", "--out", "run", "model.width=32")
    fresh, truth = conditional(4000, 1)
    flow = flowzoo.load("run")
    assert (status, flow.log_prob(fresh).mean().item()) == (0, pytest.approx(truth, abs=0.05))
    assert cli(*out.splitlines()[-1].split()[2:])[0] == 0, "the suggested next command must run"
    samples = pd.read_csv(io.StringIO(cli("sample", "run", "--given", "x=0,side=left")[1]))
    assert (list(samples), samples.y.mean()) == (["x", "y", "side"], pytest.approx(2, abs=0.15))
    assert flow.sample_frame(2, fresh[:3]).x.tolist() == fresh.x[:3].tolist() * 2
    for words, message in {(): "conditional", ("--given", "x=0,side=up"): "left, right"}.items():
        assert message in cli("sample", "run", *words)[2]


@pytest.mark.parametrize("model", ["nice", "cnf", "nice-paper", "cnf-paper", "unf-paper"])
def test_any_model_takes_given_columns(model):
    frame, changes = conditional(300, 0)[0], {"model.width": 8, "trainer.max_epochs": 2}
    flow = flowzoo.fit(frame, model, given=["x", "side"], overrides=changes, progress=False)
    assert (flow.log_prob(frame) != flow.log_prob(frame.assign(x=-frame.x))).float().mean() > 0.5


def test_weights_tilt_the_density(tmp_path):
    x = np.random.default_rng(0).normal(size=4000)
    frame = pd.DataFrame({"x": x, "w": np.exp(0.7 * x)})  # which turns N(0, 1) into N(0.7, 1)
    flow = flowzoo.fit(frame, weight="w", val=frame, out=tmp_path, progress=False)
    samples = flow.sample_frame(20_000)
    assert (list(samples), samples.x.mean()) == (["x"], pytest.approx(0.7, abs=0.08))
    figure = json.loads((tmp_path / "metrics.json").read_text())["val"]["log_prob"]
    assert figure == pytest.approx(np.average(flow.log_prob(frame), weights=frame.w))


def gaussian(features):
    return scipy.stats.multivariate_normal(np.zeros(features), 0.2 * np.eye(features) + 0.8)


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_intervals_from_draws_cover_the_truth(gaps):
    rng = np.random.default_rng(0)
    rows, truth = (gaussian(4).rvs(count, rng) for count in (3000, 400))
    rows[rng.random(rows.shape) < gaps] = np.nan
    flow = flowzoo.fit(rows, overrides=SMALL, progress=False)
    hidden = rng.random(truth.shape) < 0.35
    holed = np.where(hidden, np.nan, truth)
    draws = flow.fill(holed, 100).drop(columns="draw").to_numpy().reshape(400, 100, 4)
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    assert ((low < truth) & (truth < high))[hidden].mean() == pytest.approx(0.9, abs=0.04)
    seen = (~hidden).sum(1, keepdims=True)
    best = 0.8 * np.nansum(holed, 1, keepdims=True) / (0.2 + 0.8 * seen)
    assert np.abs(flow.fill(holed).to_numpy() - best)[hidden].mean() < 0.08


@pytest.mark.parametrize("seed", range(2))
def test_a_hundred_rows_do_as_well_as_a_gaussian(seed):
    rows, fresh = (gaussian(6).rvs(count, seed + count) for count in (100, 3000))
    flow = flowzoo.fit(rows, seed=seed, progress=False)
    baseline = scipy.stats.multivariate_normal(rows.mean(0), np.cov(rows.T)).logpdf(fresh)
    assert flow.log_prob(fresh).mean() > baseline.mean() - 0.15


def test_ties_and_copies_do_not_send_the_likelihood_up():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000))
    frame = pd.DataFrame({"a": a, "twin": a, "coarse": (2 * b).round() / 2, "same": 1.0})
    flow = flowzoo.fit(frame, overrides=SMALL | {"optim.patience": None}, progress=False)
    assert flow.log_prob(frame).mean().item() == pytest.approx(2 * -1.419, abs=0.12)


def test_chunks_of_a_long_file_give_the_same_scores(cli, planted, monkeypatch):
    folder = planted[0]
    whole = pd.read_csv(io.StringIO(cli("score", folder / "run", folder / "rows.csv")[1]))
    monkeypatch.setattr("flowzoo.tables.streaming.CHUNK_CELLS", 4 * 700)
    assert cli("score", folder / "run", folder / "rows.csv", "-o", "out.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), whole, atol=1e-4)


@pytest.mark.parametrize("split", ["train", "val"])
def test_one_wild_value_does_not_spoil_the_fit(split):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 300))
    train, val, fresh = np.stack([x, x**2 + 0.1 * rng.normal(size=x.shape)], -1)
    {"train": train, "val": val}[split][0, 1] = 1e12
    changes = {"model.width": 16, "data.infer": split == "train"}
    flow = flowzoo.fit(train, val=val, overrides=changes, progress=False)
    assert flow.log_prob(fresh).median() > -1.3, "the truth has -0.3, and a Gaussian -2.7"


def test_codes_and_typed_cells_stay_as_they_are(cli):
    rng, quick = np.random.default_rng(0), ["trainer.max_epochs=1", "model.width=8"]
    frame = pd.DataFrame({"zip": rng.choice(["02139", "1.1", "1.10"], 99), "n": rng.poisson(9, 99)})
    frame = frame.assign(ok=frame.n > 9, **{"a, b": 1.0})
    frame.to_csv("rows.csv", index=False)
    words = ["data.kinds.zip=category", "--drop", '"a, b"', "--out", "run"]
    assert cli("fit", "rows.csv", *quick, *words)[0] == 0
    assert set(flowzoo.load("run").sample_frame(300).zip) == set(frame.zip)
    holed = frame.astype({"n": "Int64", "ok": "boolean"})[:3]
    holed.loc[0, "n"] = holed.loc[1, "ok"] = None
    holed.to_json("rows.jsonl", orient="records", lines=True)
    assert cli("fill", "run", "rows.jsonl", "-o", "out.jsonl")[0] == 0
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [(type(r["n"]), type(r["ok"]), r["zip"]) for r in rows] == [
        (int, bool, z) for z in holed.zip
    ]
