"""Questions to models of a mixed table, against the models' own samples and by summation."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import flowzoo
from flowzoo import FlowzooError


def shops(count=1200, seed=0):
    rng = np.random.default_rng(seed)
    site = rng.choice(["north", "south", "west"], count, p=[0.5, 0.3, 0.2])
    size = rng.normal(2.0 * (site == "south"), 1)
    return pd.DataFrame(
        {
            "site": site,
            "size": size,
            "price": np.minimum(np.round(300 + 40 * size + rng.normal(0, 20, count)), 400),
            "staff": np.where(rng.random(count) < 0.2, np.nan, rng.poisson(2, count)),
        }
    )


@pytest.fixture(scope="module")
def flows():
    changes = {"trainer.max_steps": 60, "model.width": 16, "data.batch_size": 128}
    return {
        model: flowzoo.fit(shops(), model, overrides=changes | more, progress=False)
        for model, more in {
            "any-order": {},
            "maf": {"model.depth": 1, "trainer.max_steps": 150},
        }.items()
    }


@pytest.fixture(params=["any-order", "maf"])
def flow(request, flows):
    return flows[request.param]


@pytest.mark.parametrize("column", ["size", "price", "staff"])
def test_a_predictive_agrees_with_itself(flow, column):
    law = flow.predictive(shops(3, 1), column)
    low, high = {"size": (-9, 12), "price": (-100.5, 700.5), "staff": (-0.5, 30.5)}[column]
    grid = np.linspace(low, high, 500)
    assert np.trapezoid(law.density(grid), grid, axis=0) == pytest.approx(1, abs=1e-3)
    from_zero = np.linspace(0, high, 200)
    covered = np.trapezoid(law.density(from_zero), from_zero, axis=0)
    assert column == "size" or (covered == pytest.approx(1, abs=1e-3) and law.icdf(0).min() >= 0)
    step = 0.01 if column == "size" else 1
    cells = torch.arange(low + step / 2, high, step, dtype=torch.float64)[:, None]
    masses = law.log_prob(cells).exp() * step
    assert masses.sum(0).numpy() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(masses.cumsum(0), law.cdf(cells), atol=0.02)
    draws = law.sample((1000,))
    for mean, slack in (((masses * cells).sum(0), 0.03), (draws.mean(0), 0.15)):
        assert ((mean - law.mean).abs() < slack * draws.std(0)).all()
    assert column == "size" or (draws % 1 == 0).all()


@given(share=st.floats(0.001, 0.999), column=st.sampled_from(["size", "price", "staff", "site"]))
def test_a_quantile_is_the_least_value_that_reaches_its_share(flows, share, column):
    law = flows["any-order"].predictive({"site": ["south", "west"], "size": [2.5, -1]}, column)
    values = law.icdf(share)
    assert (law.cdf(values) >= share - 1e-9).all()
    assert (law.cdf(values - (1e-5 if column == "size" else 0.5)) < share).all()


def test_predictions_have_their_columns_and_never_look_at_the_truth(flow):
    rows = shops(150, 2).set_axis(range(500, 650))
    found = flow.predict(rows, "price")
    assert list(found) == [f"price_{end}" for end in ("mean", "q0.05", "q0.5", "q0.95", "pit")]
    assert found.index.equals(rows.index)
    assert (found.price_mean - rows.price).std() < 25
    assert found.price_pit.between(0.1, 0.9).mean() == pytest.approx(0.8, abs=0.12)
    some = flow.predict(rows[:5], "price").drop(columns="price_pit")
    pd.testing.assert_frame_equal(some, flow.predict(rows[:5].drop(columns="price"), "price"))
    sites = flow.predict({"size": 3.0}, "site")
    assert (sites.site_likeliest[0], sites.filter(like="_p_").sum(axis=1)[0]) == (
        "south",
        pytest.approx(1),
    )


def test_marginals_sum_to_one_and_match_the_samples(flow):
    grid = pd.MultiIndex.from_product([["north", "south", "west"], [*range(12), np.nan]])
    rows = grid.to_frame(index=False, name=["site", "staff"])
    chances = flow.log_prob(rows, columns=["site", "staff"]).exp()
    assert chances.sum().item() == pytest.approx(1, abs=0.03)
    south = (flow.sample_frame(4000).site == "south").mean()
    assert chances[rows.site.eq("south").tolist()].sum().item() == pytest.approx(south, abs=0.05)
    row = shops(1).iloc[0].to_dict()
    assert flow.log_prob(row, columns=list(row)) == flow.log_prob(row) == flow.log_prob(shops(1))[0]


def test_any_order_answers_from_its_joint_density_where_that_can(flows):
    flow, rows = flows["any-order"], shops(20, 5).dropna()
    law = flow.predictive(rows, "site")
    joint = torch.stack([flow.log_prob(rows.assign(site=level)) for level in law.levels], 1)
    np.testing.assert_allclose(law.probs, joint.softmax(1), atol=1e-4)
    joint = torch.stack([flow.log_prob(rows.assign(staff=k)) for k in range(30)])
    law = flow.predictive(rows, "staff")
    np.testing.assert_allclose(
        law.log_prob(np.arange(30)[:, None]).exp(), joint.softmax(0), atol=1e-4
    )
    first = flow.log_prob(rows, columns=["site", "size", "price"])
    whole = torch.cat([joint, flow.log_prob(rows.assign(staff=np.nan))[None]])
    np.testing.assert_allclose(first, whole.logsumexp(0), atol=1e-3)


def test_samples_take_any_columns(flow):
    south = flow.sample_frame(500, {"site": "south"})
    assert (set(south.site), south["size"].mean()) == ({"south"}, pytest.approx(2, abs=0.5))
    assert south.staff.isna().mean() == pytest.approx(0.2, abs=0.08)
    small = flow.sample_frame(300, {"size": -1.0, "staff": None})
    assert (small.price.mean(), small.staff.count()) == (pytest.approx(260, abs=15), 0)
    both = flow.sample_frame(2, pd.DataFrame({"price": [250, 400], "site": ["west", None]}))
    assert (both.price.tolist(), both.site[::2].tolist()) == ([250, 400] * 2, ["west"] * 2)


def test_few_known_levels_get_the_answers_of_the_models_own_samples(flow):
    samples = flow.sample_frame(6000)
    some = samples[samples.staff == 2]
    found = (
        flow.predict({"staff": 2}, "price").price_mean[0],
        flow.predict({"staff": 2}, "site").site_p_south[0],
    )
    assert found == pytest.approx(
        (some.price.mean(), (some.site == "south").mean()), rel=0.02, abs=0.05
    )
    drawn = flow.sample_frame(100, pd.DataFrame({"site": ["north", None], "staff": [None, 2]}))
    assert not drawn.duplicated().any()


def test_unnamed_columns_of_a_marginal_are_in_the_order_asked(flows):
    flow, rows = flows["any-order"], shops(3)
    found = flow.log_prob(rows[["price", "size"]].to_numpy(), columns=["price", "size"])
    assert torch.equal(found, flow.log_prob(rows, columns=["size", "price"]))


def test_the_sampler_keeps_the_rules():
    rows = shops(600).assign(warm=lambda rows: rows.site == "south")
    flow = flowzoo.fit(
        rows, "maf", overrides={"trainer.max_steps": 2, "model.depth": 1}, progress=False
    )
    assert flow.predict({"warm": True, "size": 1.0}, "site").site_p_south[0] > 0.99


def test_fill_keeps_the_frame_and_leaves_no_possible_row_empty(flow):
    rows = shops(6, 3).astype({"site": "category", "size": "float32", "staff": "Int64"})
    rows = rows.set_axis(list("abcdef")).assign(note="x")
    rows.loc["a", "site"] = rows.loc["b", "price"] = rows.loc["c", ["size", "staff"]] = None
    rows.loc["d", ["size", "site"]] = -99, None
    rows.loc["e", ["price", "size"]] = 300.5, None
    before = rows.copy()
    with pytest.warns(UserWarning) as said:
        filled = flow.fill(rows)
    remarks = " ".join(str(warning.message) for warning in said)
    assert "Row 5: left empty, because 'price' is outside" in remarks
    assert "Row 4: the answer is a guess, since 'size' lies beyond" in remarks
    pd.testing.assert_frame_equal(rows, before)
    pd.testing.assert_frame_equal(filled.where(rows.notna()), rows)
    assert (filled.isna().any(axis=1).tolist(), filled.price["b"] % 1) == (
        [False] * 4 + [True, False],
        0,
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda f: f.predict(shops(2), "prise"), "Did you mean 'price'"),
        (lambda f: f.predict({"sight": "west"}, "price"), "Did you mean 'site'"),
        (lambda f: f.predict(shops(2)), "Name the column"),
        (lambda f: f.predict(shops(2), "price", (5, 95)), "between 0 and 1"),
        (lambda f: f.predict(shops(2).add_prefix("my"), "price"), "no column 'site'"),
        (lambda f: f.sample_frame(2, {"site": "soth"}), "Did you mean 'south'"),
        (lambda f: f.sample_frame(2, pd.DataFrame({"site": ["soth"]})), "Did you mean 'south'"),
        (lambda f: f.sample_frame(2, pd.Series({"site": "west", "prices": 3})), "meant as 'price'"),
        (lambda f: f.log_prob({"site": "soth"}, columns="site"), "Did you mean 'south'"),
        (lambda f: f.sample_frame(2, {"price": 0.5}), "whole numbers"),
        (lambda f: f.sample_frame(2, {"size": None}), "never was in training"),
        (lambda f: f.log_prob(shops(2), columns=["sise"]), "Did you mean 'size'"),
        (lambda f: f.log_prob(shops(2)[["site"]], columns=["site", "size"]), "no column 'size'"),
        (lambda f: f.predictive(shops(2), "size").cdf([1, 2, 3]), r"grid\[:, None\]"),
    ],
)
def test_mistakes_are_named(flows, ask, message):
    with pytest.raises(FlowzooError, match=message):
        ask(flows["any-order"])


def test_the_commands_write_what_python_gives(cli, flows, monkeypatch):
    flow, rows = flows["any-order"], shops(50, 4).assign(id=range(50))
    flow.save("m.safetensors")
    rows.to_csv("rows.csv", index=False)
    monkeypatch.setattr("flowzoo.tables.questions.direct.Direct.rows_at_once", 20)

    def table(*words):
        status, out, err = cli(words[0], "m.safetensors", *words[1:])
        assert status == 0, err
        return pd.read_csv(io.StringIO(out)), err

    found = table("predict", "rows.csv", "--target", "Price", "--quantiles", "0.1,0.9")[0]
    expected = rows.join(flow.predict(rows, "price", (0.1, 0.9)))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-3)
    rows[["site", "size"]].rename(columns={"size": "sizes"}).to_csv("few.csv", index=False)
    found, said = table("predict", "few.csv", "--target", "price")
    assert (found.shape, "Is 'sizes' meant as 'size'?" in said) == ((50, 6), True)
    marginal = table("score", "few.csv", "--columns", "site")[0].log_prob
    np.testing.assert_allclose(marginal, flow.log_prob(rows, columns="site"), atol=1e-5)
    rows[["site", "id"]].to_csv("few.csv", index=False)
    drawn = table("sample", "--given", "site=west,price=310", "-n", 7)[0]
    assert drawn[["site", "price"]].to_numpy().tolist() == [["west", 310]] * 7
    assert (
        table("sample", "--given", "few.csv", "-n", 2)[0].site.tolist()
        == rows.site.repeat(2).tolist()
    )
    assert (
        "also an input" in cli("sample", "m.safetensors", "--given", "few.csv", "-o", "few.csv")[2]
    )


def test_the_parts_of_a_known_total_add_up():
    a, b, c = np.random.default_rng(0).normal(50, [[3], [6], [2]], (3, 1000)).round()
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "total": a + b + c, "dose": [0.1, 2.5] * 500})
    flow = flowzoo.fit(frame, overrides={"trainer.max_steps": 30}, progress=False)
    assert "copy" in [kind for _, kind, _ in flow.codec.summary()]
    for known in ({"c": 50, "total": 160}, {"a": 50, "total": 160}, {"b": 50, "total": 155}):
        for filled in (flow.fill(known), flow.fill(known, 200)):
            assert (filled.a + filled.b + filled.c == filled.total).all()
    drawn = flow.sample_frame(300, {"c": 50, "total": 160})
    assert set(drawn.dose) == {0.1, 2.5}
    with pytest.raises(FlowzooError, match="puts 'b' beyond"):
        flow.sample_frame(1, {"a": 50, "c": 50, "total": 60})
    assert (drawn.b.mean(), drawn.b.std()) == pytest.approx((58, 2.7), abs=0.9)
    assert flow.predict({"a": 40, "b": 50, "c": 52}, "total")["total_q0.05"][0] == 142
    assert flow.predict({"a": 40, "c": 52, "total": 150}, "b").b_mean[0] == pytest.approx(58)
    marginal = flow.log_prob(frame[:20], columns="total").mean().item()
    assert marginal == pytest.approx(stats.norm(150, 7).logpdf(frame.total[:20]).mean(), abs=0.15)


def test_a_target_is_trained_for_and_reported_on(cli):
    shops().assign(id=range(1200)).to_csv("rows.csv", index=False)
    assert (
        cli("fit", "rows.csv", "--target", "price", "--out", "run", "trainer.max_steps=60")[0] == 0
    )
    report = pd.read_json("run/metrics.json").report
    assert report["error"] < 1.1 * report["error_of_trees"] < 0.5
    assert report["coverage"]["0.9"] == pytest.approx(0.9, abs=0.08)
    assert "Central interval" in Path("run/report.html").read_text()
    Path("new.csv").write_text("site,size,staff\nwest,1,\nwest,,2\n")
    _, out, err = cli("predict", "run", "new.csv")
    means = pd.read_csv(io.StringIO(out)).price_mean
    assert (means[0], means.isna()[1]) == (pytest.approx(340, abs=8), True)
    assert "Row 2: no prediction, because 'size' is empty" in err
    assert "is given 'size'" in cli("predict", "run", "new.csv", "--target", "size")[2]


@pytest.mark.parametrize("model", ["any-order", "maf"])
def test_a_circular_column_is_answered_across_its_seam(model):
    rng = np.random.default_rng(0)
    turn = rng.uniform(-np.pi, np.pi, 1000)
    angle = (turn + rng.normal(0, 0.2, 1000) + np.pi) % (2 * np.pi) - np.pi
    rows = pd.DataFrame({"angle": angle, "x": np.cos(turn), "y": np.sin(turn)})
    rows[["x", "y"]] += rng.normal(0, 0.1, (1000, 2))
    changes = {"data.kinds.angle": "circular", "trainer.max_steps": 100, "model.width": 16}
    flow = flowzoo.fit(rows, model, overrides=changes, progress=False)
    west, grid = {"x": -1.0, "y": 0.0}, np.linspace(-np.pi, np.pi, 400)
    found = flow.predict(west, "angle").iloc[0]
    assert np.abs([found.angle_mean, flow.fill(west).angle[0]]).min() > 2.8
    assert found["angle_q0.05"] > 0 > found["angle_q0.95"], "the interval crosses the seam"
    density = flow.predictive(west, "angle").density(grid)[:, 0]
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.01)
    marginal = flow.log_prob({"angle": grid[::21]}, columns="angle").exp()
    assert np.trapezoid(marginal, grid[::21]) == pytest.approx(1, abs=0.06)
