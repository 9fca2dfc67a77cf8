"""Both engines against conditionals that are known."""

import numpy as np
import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo.tables.medium import plain_codec

SHARES = np.array([0.05, 0.3, 0.5, 0.95])


def holed(rows, gaps):
    """With the second column empty, and further ones at random."""
    order = np.random.default_rng(1).random(rows.shape)
    order[:, 1] = -1
    return np.where(order.argsort(1).argsort(1) < gaps, np.nan, rows)


def misses(flow, truth, rows):
    """By how much the true CDF at each predicted quantile misses its share."""
    quantiles = flow.predictive(rows, 1).icdf(SHARES[:, None]).numpy()
    return np.abs([truth.cdf(rows, 1, values) for values in quantiles] - SHARES[:, None])


@pytest.mark.parametrize("apart", [0, 6])
@pytest.mark.parametrize(("width", "gaps", "most"), [(2, 1, 0.01), (5, 3, 0.06), (100, 60, 0.09)])
def test_the_sampler_gives_the_true_conditionals_and_marginals(truth_of, width, gaps, most, apart):
    truth = truth_of(width, apart)
    flow, rows = truth.flow, holed(truth.rows(3), gaps)
    assert misses(flow, truth, rows).max() < most
    known = np.flatnonzero(~np.isnan(rows[0])).tolist()
    marginal = flow.log_prob(rows[:1], columns=known).item()
    assert marginal == pytest.approx(truth.log_prob(rows[:1])[0], abs=2 * most)


def test_the_sampler_gives_the_density_and_the_mean_of_two_modes(truth_of):
    truth = truth_of(2, 8)
    row, grid = np.array([[0.1, np.nan]]), np.linspace(-8, 8, 401)
    law, (shares, normal) = truth.flow.predictive(row, 1), truth.given(row[0], 1)
    exact = normal.pdf(grid[:, None]) @ shares
    for density in (law.density(grid), law.log_prob(grid[:, None]).exp()):
        assert np.trapezoid(np.abs(density[:, 0].numpy() - exact), grid) < 0.08
    assert law.mean.item() == pytest.approx(shares @ normal.mean(), abs=0.05)


def test_filling_has_no_cliff(truth_of):
    truth = truth_of(100, 0)
    flow, rows = truth.flow, holed(truth.rows(3), np.array([[48], [49], [90]]))
    draws = flow.fill(rows, 100).drop(columns="draw").to_numpy().reshape(3, 100, 100)
    errors = []
    for row, drawn in zip(rows, draws, strict=True):
        for column in np.flatnonzero(np.isnan(row)):
            errors.append(truth.given(row, column)[1].cdf(drawn[:, column]))
    assert (np.abs(np.array(errors) - 0.5) < 0.45).mean() == pytest.approx(0.9, abs=0.02)
    assert len(np.unique(draws[0], axis=0)) == 100


class Bend(flowzoo.Layer):
    """Each odd column follows a wave of the one before, so closely that no Gaussian fits."""

    def __init__(self, shape, width):
        super().__init__(shape)
        self.width = width

    def forward(self, x, context=None):
        y = x.clone()
        y[:, 1::2] = (x[:, 1::2] - (3 * x[:, ::2]).sin()) / self.width
        return y, x.new_full((len(x),), -x.shape[1] / 2 * np.log(self.width))

    def inverse(self, y, context=None):
        x = y.clone()
        x[:, 1::2] = y[:, 1::2] * self.width + (3 * y[:, ::2]).sin()
        return x, -self(x)[1]


def bent(columns, width):
    prior = flowzoo.build("maf", columns, depth=1, width=4).prior
    return flowzoo.Flow(plain_codec((columns,), 0), [Bend((columns,), width)], prior).eval()


def test_the_sampler_works_on_where_its_proposal_is_poor():
    row = {"x0": 0.3, "x1": 0.8, "x2": -0.2}
    exact = torch.distributions.Normal(torch.tensor([0, np.sin(0.9), 0]), torch.tensor([1, 0.1, 1]))
    expected = exact.log_prob(torch.tensor([*row.values()])).sum().item()
    assert bent(8, 0.1).log_prob(row, columns=list(row)).item() == pytest.approx(expected, abs=0.25)


def test_the_sampler_names_the_row_that_it_cannot_answer(monkeypatch):
    monkeypatch.setattr("flowzoo.tables.questions.annealing.ROUNDS", [(256, 0), (256, 4)])
    flow = bent(20, 0.1)
    rows = flow.sample_frame(3)
    rows.iloc[1, 1:] = np.nan
    with pytest.warns(UserWarning, match="^Row 2: the answer is rough"):
        law = flow.predictive(rows, "x19")
    assert law.sure.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("width", "gaps", "apart", "count", "most"),
    [
        pytest.param(2, 1, 0, 3000, 0.035, marks=pytest.mark.thorough),
        (2, 1, 6, 3000, 0.035),
        pytest.param(100, 50, 0, 8000, 0.035, marks=pytest.mark.thorough),
        pytest.param(100, 50, 6, 8000, 0.1, marks=pytest.mark.thorough),
    ],
)
def test_any_order_learns_the_true_conditionals(truth_of, width, gaps, apart, count, most):
    truth = truth_of(width, apart)
    quick = {"trainer.max_steps": 60, "data.batch_size": 512, "model.width": 8}
    changes = quick if width == 2 else {}
    flow = flowzoo.fit(truth.rows(count, 5), "any-order", overrides=changes, progress=False)
    whole = truth.rows(300)
    rows = holed(whole, gaps)
    assert misses(flow, truth, rows).mean() < most
    found = flow.predict(pd.DataFrame(rows), 1, (0.05, 0.95))
    covered = truth.cdf(rows, 1, found["x1_q0.95"]) - truth.cdf(rows, 1, found["x1_q0.05"])
    assert covered.mean() == pytest.approx(0.9, abs=0.03)
