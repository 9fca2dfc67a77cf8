"""The any-order flow on fitted tables, against enumeration, integration and its own samples."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import flowzoo
from flowzoo import FlowzooError, testing
from flowzoo.tables.codecs.lattices import Lattice, Lattices


def shaken(flow):
    """With every weight perturbed, since an untrained layer ignores the other columns."""
    with torch.no_grad():
        for weight in flow.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.3 * weight.shape[-1] ** -0.5)
    return flow.double()


def tiny_table(count=1500):
    rng = np.random.default_rng(0)
    colour = rng.choice(["red", "green", "blue"], count)
    low = rng.integers(1, 5, count)
    hours = np.where(
        rng.random(count) < 0.6, 5 * rng.integers(1, 12, count), rng.integers(1, 60, count)
    )
    return pd.DataFrame(
        {
            "colour": pd.Series(colour).mask(rng.random(count) < 0.1),
            "warm": colour == "red",
            "low": low,
            "hours": np.where(rng.random(count) < 0.1, np.nan, np.maximum(hours, 10 * low)),
            "half": (low + rng.exponential(2, count)).clip(max=9) // 0.5 * 0.5,
        }
    )


@pytest.fixture(scope="module")
def tiny(quick):
    return shaken(quick(tiny_table()))


def all_rows():
    values = {
        "colour": [0, 1, 2, math.nan],
        "warm": [0, 1],
        "low": range(1, 5),
        "hours": [*range(-30, 111), math.nan],
        "half": np.arange(-6, 17, 0.5),
    }
    return torch.tensor(list(itertools.product(*values.values())), dtype=torch.float64)


def test_the_probabilities_sum_to_one_and_the_samples_follow_them(tiny):
    assert {rule.kind for rule in tiny.codec.layout.rules} >= {"fixed", "order"}
    rows = all_rows()
    with torch.no_grad():
        chances = tiny.log_prob(rows).exp()
        samples = tiny.decode(torch.randn(20_000, tiny.features))
    assert chances.sum().item() == pytest.approx(1, abs=1e-6)
    for column in range(rows.shape[1]):
        values, places = rows[:, column].nan_to_num(-99).unique(return_inverse=True)
        expected = torch.zeros(len(values)).double().index_add(0, places, chances) * len(samples)
        found = (samples[:, column, None].nan_to_num(-99) == values).sum(0)
        assert ((found - expected) / (expected + 4).sqrt()).abs().max() < 4.5


def test_noise_changes_no_score_and_training_sees_the_same_one(tiny):
    rows = tiny.codec.check(tiny_table()[:200])
    exact, noise = tiny.log_prob(rows), torch.rand(200, tiny.features)
    torch.testing.assert_close(tiny.score(rows, None, noise), exact, atol=1e-5, rtol=0)
    x = tiny.codec.encode(rows, noise)[0]
    torch.testing.assert_close(tiny.layers[0].log_prob(x, None), exact, atol=2e-3, rtol=0)
    assert not tiny.codec.lower_bound


def test_rows_and_latent_values_come_back(tiny):
    rows = tiny.codec.check(tiny_table())
    torch.testing.assert_close(tiny.decode(tiny.encode(rows)), rows, equal_nan=True, atol=0, rtol=0)
    z = torch.randn(300, tiny.features, dtype=torch.float64)
    x, log_det = tiny.layers.inverse(z)
    back, forward = tiny.transform(x)
    assert (back - z).abs().median() < 1e-9
    assert (back - z).abs().max() < 1e-2
    assert (log_det + forward).abs().median() < 1e-6


@pytest.mark.parametrize("map", ["logistic-mixture", "integrated-knots", "spline", "block-net"])
def test_a_mixed_density_has_mass_one_with_any_map(quick, map):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.choice(["x", "y"], 600), "b": rng.exponential(size=600).clip(1)})
    flow = shaken(quick(frame, overrides={"model.map": map}))
    grid = 1 + (np.arange(20_000) + 0.5) * 1e-3
    mass = 0
    for a in "xy":
        mass += flow.log_prob(pd.DataFrame({"a": a, "b": grid})).exp().sum() * 1e-3
        mass += flow.log_prob(pd.DataFrame({"a": [a], "b": 1.0})).exp().sum()
    assert mass.item() == pytest.approx(1, abs=2e-3)


def test_the_contract_checks_hold_on_a_fitted_table(quick):
    frame = tiny_table().assign(size=np.random.default_rng(1).lognormal(size=1500))
    flow = shaken(quick(frame))
    testing.check_flow(flow)
    testing.check_reload(flow)


@pytest.mark.parametrize(
    ("name", "value"), [("colour", "mauve"), ("low", 40), ("hours", 10**9), ("half", -1e12)]
)
def test_what_training_never_saw_is_unlikely_and_no_more(tiny, name, value):
    row = tiny_table().dropna()[:1]
    loss = (tiny.log_prob(row) - tiny.log_prob(row.assign(**{name: value}))).item()
    assert 10 < loss < 200


def test_the_default_model_follows_the_data_and_the_knobs(quick):
    mixed = tiny_table(200)
    plain = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)).round(3))
    cases = [
        (mixed, {}, "any-order"),
        (plain, {}, "unf"),
        (plain.mask(plain > 2), {}, "any-order"),
        (mixed, {"model.depth": 1}, "unf"),
        (mixed, {"model.bins": 4}, "any-order"),
        (mixed, {"optim.objective.every": 2}, "any-order"),
        (mixed, {"model.layers": ["cholesky", "scale"]}, "unf"),
    ]
    for frame, changes, name in cases:
        steps = {"trainer.max_steps": 1}
        flow = flowzoo.fit(frame, overrides=changes | steps, progress=False)
        assert flow.architecture["name"] == name, changes


def test_a_tight_linear_relation_is_learned_to_its_digits(quick):
    rng = np.random.default_rng(0)
    a = rng.normal(size=1000)
    frame = pd.DataFrame(
        {"g": rng.choice(["x", "y"], 1000), "a": a, "b": 2 * a + 1e-3 * rng.normal(size=1000)}
    )
    samples = quick(frame, 20).sample_frame(2000)
    assert (samples.b - 2 * samples.a).std() == pytest.approx(1e-3, rel=0.5)


def test_fillings_keep_the_rules_and_the_steps(tiny):
    rows = tiny.codec.check(tiny_table().dropna()[:300])
    holed = rows.masked_fill(torch.rand(rows.shape) < 0.4, math.nan)
    for draws in (None, 3):
        filled = tiny.codec.check(tiny.fill(tiny.codec.frame(holed, None), draws))
        assert not filled.isnan().any()
        assert (filled[:, 3:] % torch.tensor([1, 0.5]) == 0).all()
        assert max(f.rows.double().mean() for f in tiny.codec.broken_rules(filled, None)) < 0.03


def test_a_model_that_was_not_trained_to_fill_says_so(quick):
    flow = quick(tiny_table(200), overrides={"optim.objective": "likelihood"})
    with pytest.raises(FlowzooError, match="not trained to answer"):
        flow.predict(tiny_table(3), "hours")


@given(
    run=st.integers(1, 5),
    gap=st.integers(0, 4),
    step=st.sampled_from([0.1, 1, 25]),
    skipped=st.sets(st.integers(-20, 20), max_size=15),
)
def test_a_lattice_counts_its_members_and_its_cells_tile_the_line(run, gap, step, skipped):
    members = [k for k in range(-60, 60) if k % (run + gap) < run and k not in skipped]
    lattices = Lattices(
        [Lattice(3, 1, 1, 1), Lattice(0, step, run, step * (run + gap))],
        [[4.0], [k * step for k in skipped]],
    )
    values = torch.tensor(members, dtype=torch.float64) * step
    which = torch.ones(len(members), dtype=torch.long)
    index = lattices.at_least(which, values)
    assert (index.diff() == 1).all()
    torch.testing.assert_close(lattices.value(which, index), values)
    start, end = lattices.edge(which, index), lattices.edge(which, index + 1)
    for share in (0.01, 0.5, 0.99):
        assert torch.equal(lattices.containing(which, torch.lerp(start, end, share)), index)
