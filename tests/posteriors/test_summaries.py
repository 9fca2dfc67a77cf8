"""Summary networks: how one is chosen, what it ignores, and that it is part of the model."""

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo import FlowzooError
from flowzoo.api import configure
from flowzoo.runs.preparing import prepare
from flowzoo.tables.patterns import find_pattern
from flowzoo.testing import check_component, randomize


def simulated(kind, count=1200):
    rng = np.random.default_rng(0)
    theta = rng.uniform(-1, 1, (count, 2))
    first, second = theta.T[..., None]
    noise = rng.normal(size=(count, 60))
    if kind == "draws":
        return theta, first + np.exp(second) * noise[:, :12]
    if kind == "points":
        return theta, (theta[:, None] + noise[:, :8].reshape(-1, 4, 2)).reshape(-1, 8)
    if kind == "one each":  # alike on their own, but each tells of another parameter
        return theta, theta + noise[:, :2]
    if kind == "one spread each":
        return theta, np.exp(theta) * noise[:, :2]
    if kind == "sorted":
        return theta, np.sort(first + noise[:, :5])
    if kind == "wave":
        return theta, np.sin((3 + first) * np.linspace(0, 5, 60) + second) + 0.3 * noise
    if kind == "memory":  # of either sign, so that neighbours are not correlated over all rows
        for step in range(1, 60):
            noise[:, step] += 0.8 * theta[:, 0] * noise[:, step - 1]
        return theta, noise
    return theta, (theta @ rng.normal(size=(2, 60)) + noise) * rng.lognormal(0, 2, 60)


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("draws", ("set", 1)),
        ("points", ("set", 2)),
        ("wave", ("series", 1)),
        ("memory", ("series", 1)),
        *((kind, (None, 1)) for kind in ("one each", "one spread each", "sorted", "table")),
    ],
)
def test_the_pattern_of_given_columns(kind, pattern):
    assert find_pattern(*map(torch.tensor, simulated(kind))) == pattern


def prepared(kind, count=1200, **overrides):
    table = pd.DataFrame(np.hstack(simulated(kind, count))).add_prefix("c")
    return prepare(configure(table, None, {"data.target": ["c0", "c1"]} | overrides), table)


@pytest.mark.parametrize(
    ("kind", "count", "overrides", "name", "values"),
    [
        ("points", 1200, {}, "set", 2),
        ("points", 400, {"model.summary": "set"}, "set", 2),
        ("points", 400, {"model.summary": "set", "model.summary.values": 4}, "set", 4),
        ("wave", 400, {}, "conv", 1),
        ("table", 200, {}, "mlp", None),
        ("wave", 200, {"model.summary": None}, None, None),
    ],
)
def test_which_summary_a_fit_gets(kind, count, overrides, name, values):
    spec = prepared(kind, count, **overrides).flow.architecture.get("summary", {})
    assert (spec.get("name"), spec.get("values")) == (name, values)


def test_few_rows_or_own_layers_get_no_set():
    assert prepared("points", 400).config.model["summary"] is None
    table = pd.DataFrame(np.hstack(simulated("wave", 200)))
    plan = configure(table, None, {"data.target": ["0", "1"]})
    plan.recipe["model"]["layers"] = ["cholesky", "scale"]  # as an older run's config has them
    assert prepare(plan, table).flow.summary is None


@pytest.mark.parametrize("name", ["mlp", "conv", "set"])
def test_the_contract_and_the_file(name, tmp_path):
    (flow,) = check_component("summary", name, shapes=(3,), reload=False)
    rows, context = torch.randn(6, 3), torch.randn(6, flow.codec.context)
    flow.save(tmp_path / "model.safetensors")
    again = flowzoo.load(tmp_path / "model.safetensors")
    assert torch.equal(again.log_prob(rows, context), flow.log_prob(rows, context))
    flow.train().log_prob(rows, context).sum().backward()
    assert all(weight.grad.any() for weight in flow.summary.parameters())


def test_a_set_has_no_order():
    flow = randomize(flowzoo.build("unf", 2, 8, width=8, summary={"name": "set", "values": 2}))
    rows, points = flow.sample((), torch.zeros(5, 8)), torch.randn(5, 4, 2)
    scores = [
        flow.log_prob(rows, given.flatten(1))
        for given in (points, points.roll(1, 1), points.flip(2))
    ]
    assert torch.allclose(scores[0], scores[1], atol=1e-4)
    assert not torch.allclose(scores[0], scores[2], atol=1e-2)


def test_a_shared_context_is_summarized_once_and_a_bad_one_spoils_no_other():
    flow, counts = randomize(flowzoo.build("unf", 2, 5, width=8, summary="mlp")), []
    flow.summary.register_forward_hook(lambda _, inputs, output: counts.append(len(output)))
    context = torch.randn(3, 5)
    rows = flow.sample(100, context)
    scores = flow.log_prob(rows, context)
    assert set(counts) == {3}
    assert torch.allclose(scores[:, 1], flow.log_prob(rows[:, 1], context[1]), atol=1e-4)
    context[0, 0], context[2, 4] = torch.nan, torch.inf
    spoilt = flow.log_prob(rows, context)
    assert spoilt[:, 0].isnan().all() and spoilt[:, 2].isneginf().all()
    assert torch.allclose(spoilt[:, 1], scores[:, 1], atol=1e-4)


def test_refusals():
    with pytest.raises(FlowzooError, match="needs given columns"):
        flowzoo.build("unf", 2, summary="mlp")
    with pytest.raises(FlowzooError, match="no whole number of observations with 3 values"):
        flowzoo.build("unf", 2, 8, summary={"name": "set", "values": 3})
    with pytest.raises(FlowzooError, match="Did you mean 'conv'"):
        flowzoo.build("unf", 2, 8, summary="cnov")
    table = pd.DataFrame({"y": np.sin(np.arange(40)), "site": ["a", "b"] * 20})
    with pytest.raises(FlowzooError, match="'site' has labels"):
        flowzoo.fit(table, given="site", overrides={"model.summary": "set"})


def test_questions_and_outliers_go_through_the_summary():
    table = pd.DataFrame(np.hstack(simulated("table", 200))).add_prefix("c")
    flow = flowzoo.fit(
        table, target=["c0", "c1"], overrides={"trainer.max_steps": 2}, progress=False
    )
    assert flow.summary is not None
    odd = flow.outliers(table[:1].assign(c1=30.0))
    assert (odd.p_value[0] < 0.01, odd.oddest_column[0]) == (True, "c1")
    assert flow.predict(table[:2], "c0").c0_mean.abs().lt(1).all()
