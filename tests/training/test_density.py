"""`fit_density`, on targets whose normalizer is known."""

import math

import pytest
import torch

import flowzoo

SMALL = {"steps": 250, "progress": False, "overrides": {"model.depth": 2, "model.width": 32}}


def banana(x):
    return -(x[:, 0] ** 2) / 2 - 2 * (x[:, 1] - x[:, 0] ** 2) ** 2


def test_a_banana():
    found = flowzoo.fit_density(banana, 2, steps=300)
    assert found.log_z == pytest.approx(math.log(math.pi), abs=0.02)
    assert found.ess > 0.8 * found.draws
    x = found.flow.sample(2000)
    assert (banana(x) - found.flow.log_prob(x)).median().item() == pytest.approx(
        found.log_z, abs=0.05
    )


def test_two_modes_of_unequal_mass():
    def target(x):
        return torch.logaddexp(-2 * (x - 3).square().sum(1), -2 * (x + 3).square().sum(1) - 1)

    found = flowzoo.fit_density(target, 2, **SMALL)
    assert found.log_z == pytest.approx(math.log(math.pi / 2 * (1 + 1 / math.e)), abs=0.05)
    x = found.flow.sample(4000)
    weights = (target(x) - found.flow.log_prob(x)).softmax(0)
    assert weights[x[:, 0] > 0].sum().item() == pytest.approx(0.731, abs=0.04)


@pytest.mark.parametrize("model", ["realnvp", "cnf"])
def test_a_narrow_valley_far_from_the_origin(model):
    covariance = torch.tensor([[1e4, 0.999], [0.999, 1e-4]])
    truth = torch.distributions.MultivariateNormal(torch.tensor([500.0, -3]), covariance)
    found = flowzoo.fit_density(lambda x: truth.log_prob(x) + 7, 2, model, **SMALL | {"steps": 80})
    assert found.log_z == pytest.approx(7, abs=0.02)


def test_a_poor_fit_has_a_small_sample_size():
    found = flowzoo.fit_density(banana, 2, **SMALL | {"steps": 1})
    assert found.ess < 0.5 * found.draws


def test_float64():
    def target(x):
        return -((x - 1e5) / 0.001).square().sum(1) / 2

    found = flowzoo.fit_density(target, 1, "maf", dtype=torch.float64, **SMALL)
    assert found.log_z == pytest.approx(math.log(0.001 * math.tau**0.5), abs=0.01)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (lambda x: -x.square(), "shape"),
        (lambda x: -x.detach().square().sum(1), "differentiable"),
        (lambda x: (x.log() - x).sum(1), "finite everywhere"),
        (lambda x: x.square().sum(1), "no finite integral"),
        (lambda x: -((x - 1e5) / 0.01).square().sum(1), "float64"),
    ],
)
def test_a_bad_target(target, cause):
    with pytest.raises(flowzoo.FlowzooError, match=cause):
        flowzoo.fit_density(target, 2, **SMALL)
