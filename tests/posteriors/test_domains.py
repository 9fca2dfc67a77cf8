"""Circles and boxes: whatever the weights, a density has mass one there, and samples follow it."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo import FlowzooError
from flowzoo.api import configure
from flowzoo.runs.preparing import prepare
from flowzoo.testing import check_jacobian

PI = math.pi


def untrained(table, model="unf", **overrides):
    """With the table's kinds and scaling, and random weights."""
    torch.manual_seed(0)
    _, data, flow = prepare(configure(table, model, {"model.width": 8} | overrides), table)
    flow.initialize(data.train.values, data.train.context)
    for weight in flow.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    return flow


def midpoints(low, high, count):
    return low + (torch.arange(count, dtype=torch.float64) + 0.5) * (high - low) / count


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    phase, size = rng.uniform(-PI, PI, 1500), rng.uniform(-3, 3, 1500)
    seen = np.column_stack([np.cos(phase), np.sin(phase), size]) + rng.normal(0, 0.3, (1500, 3))
    return pd.DataFrame(seen, columns=[*"abc"]).assign(phase=phase, size=size)


@pytest.fixture(scope="module", params=["unf", "any-order"])
def posterior(request, table):
    return untrained(table, request.param, **{"data.target": ["phase", "size"]})


def test_mass_one_on_a_cylinder_and_samples_that_follow_it(posterior):
    context = torch.tensor([-1.0, 0.0, 2.8])  # at the seam, and near a bound
    nodes = midpoints(-PI / 2, PI / 2, 100)  # of a size 3 sin(node), which crowd at the bounds
    grid = torch.cartesian_prod(midpoints(-PI, PI, 64), 3 * nodes.sin())
    density = posterior.log_prob(grid, context).detach().exp().view(64, 100)
    mass = density * (3 * nodes.cos() * PI / 100) * (math.tau / 64)
    assert mass.sum() == pytest.approx(1, abs=0.01)
    samples = posterior.sample(3000, context)
    assert (samples.abs() <= torch.tensor([PI, 3])).all()
    cells = np.linspace(-PI, PI, 9), 3 * np.sin(np.linspace(-PI / 2, PI / 2, 21))
    counts = torch.tensor(np.histogram2d(*samples.numpy().T, cells)[0])
    assert (counts / 3000 - mass.view(8, 8, 20, 5).sum((1, 3))).abs().max() < 0.03


def test_no_jump_at_the_seam(posterior):
    rows = [[PI - 1e-6, 2.5], [-PI + 1e-6, 2.5], [3 * PI, 2.5], [math.nan, 2.5]]
    scores = posterior.log_prob(rows, [-1.0, 0.3, 2.5])
    assert scores[:3].max() - scores[:3].min() < 1e-3
    assert scores[3].isnan()


def test_the_box_layer(table, tmp_path):
    flow = untrained(table, **{"data.target": ["phase", "size", "c"]})
    assert flow.layers[0].box.bounded.tolist() == [False, True, True]
    check_jacobian(flow)
    assert torch.allclose(
        flow.decode(flow.encode(table), table), flow.codec.check(table).float(), atol=1e-3
    )
    flow.save(tmp_path / "model.safetensors")
    assert torch.equal(
        flowzoo.load(tmp_path / "model.safetensors").log_prob(table), flow.log_prob(table)
    )
    # Its first guess already goes round the circle: a phase near π has no mass near zero.
    phases = flow.sample(1000, [-1.0, 0.0])[:, 1]
    assert (phases.abs() < PI / 2).float().mean() < 0.02
    assert (phases > 0).float().mean() == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("step", [10, 0.01])
def test_the_probabilities_of_a_circles_steps_add_up(step):
    rng, degrees = np.random.default_rng(0), step > 1
    angles = rng.vonmises(0, 1, 3000) % math.tau * (180 / PI if degrees else 1)
    wind = pd.DataFrame({"wind": (angles / step).round() * step}).round(2)
    wind.loc[::10] = np.nan
    flow = untrained(wind.assign(other=1), "any-order", **{"data.kinds.wind": "circular"})
    values = [*(np.arange(36 if degrees else 629) * step).round(2), np.nan]
    scores = flow.log_prob(pd.DataFrame({"wind": values, "other": 1}))
    assert scores.exp().sum() == pytest.approx(1, abs=1e-4)
    assert flow.sample_frame(500).wind.isin(values).all()


def test_training_draws_each_place_with_the_chance_that_it_divides_by(table):
    """So the mean of q(place) / chance is the density on the circle."""
    flow = untrained(table[["phase"]])
    rows = torch.full((4096, 1), PI - 0.1, dtype=torch.float64)
    drawn = flow.score(rows, None, torch.rand(4096, 1)).detach()
    assert len(drawn.unique()) >= 2
    assert drawn.exp().mean() == pytest.approx(flow.log_prob([PI - 0.1]).exp().item(), rel=0.03)


def period_of(values, kind=None):
    table = pd.DataFrame({"angle": values})
    plan = configure(table, None, {} if kind is None else {"data.kinds.angle": kind})
    return prepare(plan, table).flow.codec.columns[0].period


def test_periods():
    rng = np.random.default_rng(0)
    turns, peaked = rng.uniform(size=1000), rng.vonmises(PI, 3, 1000)
    assert period_of(peaked) == [-PI, PI]
    assert period_of(360 * turns) == [0, 360]
    assert period_of(24 * turns, "circular") == [0, 24]
    assert period_of(np.ceil(12 * turns), "circular") == [1, 13]
    assert period_of(5 * turns, {"circular": [0, 5]}) == [0, 5]
    for values in (24 * turns, 6 * turns - 3, math.tau * turns**3, rng.normal(size=1000)):
        assert period_of(values) == []
    with pytest.raises(FlowzooError, match=r"period of the circular column 'angle'.*Give it"):
        period_of(100 * turns, "circular")
    with pytest.raises(FlowzooError, match="period of 'angle' must be"):
        period_of(turns, {"circular": 24})


def test_a_given_circular_column_meets_itself(table):
    flow = untrained(
        table[["a", "phase"]], **{"data.given": ["phase"], "data.kinds.phase": "circular"}
    )
    scores = flow.log_prob([0.5], [-PI, PI, 0.0]).tolist()
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)
    assert abs(scores[0] - scores[2]) > 0.1
