"""The ensemble on fitted tables, against its members, enumeration and a known density."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo import FlowzooError, Step, testing
from flowzoo.api import configure
from flowzoo.config.settings import Facts
from flowzoo_plugins.layers.ensemble.waves import MOST_WAVED, Waves
from flowzoo_plugins.objectives.ensemble import EnsembleLikelihood

SMALL = {"model.members": 3, "model.width": 8, "trainer.max_epochs": 1}


def table(count=400):
    rng = np.random.default_rng(0)
    x, colour = rng.normal(size=count), rng.choice(["red", "green", "blue"], count)
    return pd.DataFrame(
        {
            "x": x,
            "colour": colour,
            "warm": colour == "red",
            "hours": (40 + 15 * x + rng.normal(0, 8, count)).round().clip(max=55),
            "size": x + rng.normal(size=count),
        }
    )


def shaken(frame, model=None, changes=None, **options):
    """A fitted flow whose members disagree, in float64."""
    flow = flowzoo.fit(frame, model, overrides=SMALL | (changes or {}), progress=False, **options)
    with torch.no_grad():
        for weight in flow.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.4 * weight.shape[-1] ** -0.5)
    return flow.double()


def tensors(flow, frame):
    return flow.codec.check(frame), flow.codec.context_coder.check(None, frame)


@pytest.mark.parametrize("target", ["size", "colour"])
@torch.no_grad()
def test_the_density_is_the_mean_of_the_members(target):
    frame = table().drop(columns="warm")
    flow = shaken(frame, changes={"model.widening": 1.0}, target=target)
    rows, context = tensors(flow, frame[:50])
    each = flow.layers[0].members_log_prob(flow.codec.encode(rows)[0], flow.encode_context(context))
    assert each.std(0).mean() > 0.1
    torch.testing.assert_close(flow.log_prob(frame[:50]).exp(), each.exp().mean(0))


@torch.no_grad()
def test_a_capped_whole_number_has_exact_probabilities():
    flow, row = shaken(table(), target="hours"), table().iloc[0].drop("hours").to_dict()
    assert flow.architecture["layers"][0]["widening"] > 1
    hours = torch.arange(-2000, 2000).double()
    chances = flow.log_prob(hours[:, None], row).exp()
    assert chances.sum().item() == pytest.approx(1, abs=1e-4)
    below = chances.cumsum(0)[1990:2060]
    samples = flow.sample(4000, row)
    assert ((samples <= hours[1990:2060]).double().mean(0) - below).abs().max() < 0.03
    told = flow.predictive(row, "hours").cdf(hours[1990:2060, None])
    torch.testing.assert_close(told.flatten(), below, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_joint_table_with_a_rule_sums_to_one():
    frame = table()[["colour", "warm", "hours"]]
    flow = shaken(frame, "ensemble")
    assert flow.codec.layout.rules
    rows = torch.tensor(list(itertools.product(range(3), range(2), range(-600, 600)))).double()
    assert flow.log_prob(rows).exp().sum().item() == pytest.approx(1, abs=1e-3)
    assert flow.fill(frame[:3].assign(colour=None)).colour.notna().all()


def test_widening_keeps_the_guarantees():
    flow = flowzoo.build("ensemble", 1, 2, width=8, widening=1.5)
    testing.check_flow(testing.randomize(flow))


def test_a_member_learns_nothing_from_the_others():
    flow = shaken(table(), target="hours").train()
    step = Step(*tensors(flow, table()[:50]), torch.rand(50, *flow.codec.shape), None, 0)
    objective, network = EnsembleLikelihood(flow), flow.layers[0].network

    def gradients():
        return torch.autograd.grad(objective(step).sum(), network.last.bias)[0]

    before = gradients()
    with torch.no_grad():
        network.last.bias[1] += 1
    after = gradients()
    torch.testing.assert_close(after[0], before[0])
    assert not torch.allclose(after[1], before[1])


def test_the_objective_needs_the_layer():
    with pytest.raises(FlowzooError, match="needs ensemble"):
        EnsembleLikelihood(flowzoo.build("any-order", 2, width=8))


def test_the_waves_go_to_numbers_before_flags():
    context = torch.cat([torch.rand(50, 30).round(), torch.randn(50, 3)], 1)
    waves = Waves(33, members=2, waves=4)
    waves.initialize(context)
    assert {30, 31, 32} <= {*waves.waved.tolist()}
    assert waves(context).shape == (2, 33 + 4 * MOST_WAVED, 50)


@pytest.mark.parametrize(
    ("one_target", "changes", "model"),
    [
        (True, {}, "ensemble"),
        (True, {"model.width": 8, "optim.objective.smoothing": 0}, "ensemble"),
        (True, {"model.depth": 2}, "unf"),
        (False, {"model.width": 8}, "unf"),
        (False, {"model.members": 2}, "ensemble"),
    ],
)
def test_the_default_model(one_target, changes, model):
    facts = Facts(False, 1, 500, 3, one_target=one_target)
    assert configure(table(), None, changes).for_data(facts).model["name"] == model


@pytest.mark.thorough
def test_it_finds_fine_detail_among_idle_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (3000, 4)), columns=list("abcd"))
    frame["y"] = frame.b + np.sin(25 * frame.a) + rng.normal(0, 0.2, len(frame))
    flow = flowzoo.fit(frame[:1500], target="y", progress=False)
    truth = -math.log(0.2 * math.sqrt(math.tau * math.e))
    assert flow.log_prob(frame[1500:]).mean() > truth - 0.3  # missing the sine costs over a nat
