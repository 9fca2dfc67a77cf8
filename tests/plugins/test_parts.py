"""Priors against SciPy, whitening against its definition, and masked conditioners."""

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

import flowzoo
from flowzoo.registry import find


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("normal", scipy.stats.norm()),
        ("logistic", scipy.stats.logistic()),
        ("exponential", scipy.stats.expon()),
        ("student-t", scipy.stats.t(5)),
    ],
)
def test_prior(name, truth):
    prior = find("prior", name).value(2).double()()
    z = torch.tensor([[0.0, 0.3], [2.0, 500.0]], dtype=torch.float64)
    np.testing.assert_allclose(prior.log_prob(z), truth.logpdf(z).sum(1))
    assert scipy.stats.kstest(prior.sample((5000,)).flatten(), truth.cdf).pvalue > 1e-3


@pytest.mark.parametrize("name", ["cholesky", "zca"])
def test_whitening(name):
    x = torch.randn(5000, 4) @ torch.randn(4, 4) + 3
    layer = find("layer", name).value((4,))
    layer.initialize(x, None)
    torch.testing.assert_close(layer(x)[0].T.cov(), torch.eye(4), atol=0.02, rtol=0)
    torch.testing.assert_close(
        layer.matrix, layer.matrix.T if name == "zca" else layer.matrix.tril()
    )


def test_whitening_with_fewer_rows_than_values_suits_new_rows():
    layer = find("layer", "zca").value((50,))
    layer.initialize(torch.randn(30, 50), None)
    assert 0.5 < layer(torch.randn(1000, 50))[0].std() < 2


def test_asinh_makes_a_skewed_column_nearly_normal():
    x = torch.randn(4000, 1).exp()
    layer = find("layer", "asinh").value((1,))
    layer.initialize(x, None)
    assert abs(scipy.stats.skew(layer(x)[0])) < 0.5 < 3 < scipy.stats.skew(x)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("masked-linear", {}),
        ("masked-linear", {"norm": True}),
        ("masked-mlp", {"width": 3, "blocks": 0}),
        ("masked-mlp", {"width": 20, "blocks": 2}),
    ],
)
@given(features=st.integers(1, 9), context=st.integers(0, 2))
def test_masked_conditioners_see_only_the_past_and_step_like_a_pass(
    name, options, features, context
):
    net = find("conditioner", name).value((features,), (features,), 3, context, **options).double()
    for weight in net.parameters():
        weight.data.normal_()
    x = torch.rand(1, features, dtype=torch.float64)
    given = torch.randn(1, context, dtype=torch.float64) if context else None
    sees = torch.autograd.functional.jacobian(lambda x: net(x, given), x).abs().sum((0, 2, 3)) > 0
    assert torch.equal(sees, torch.ones(features, features).tril(-1).bool())
    with torch.no_grad():
        steps = net.steps(torch.zeros_like(x), given)
        stepped = [next(steps), *(steps.send(x[:, i : i + 1]) for i in range(features - 1))]
        torch.testing.assert_close(torch.cat(stepped, 1), net(x, given))


def test_a_cold_mixture_stays_in_its_components():
    flow = flowzoo.build("maf", 1, prior={"name": "mixture", "components": 2}, layers=[])
    flow.prior.own.data = torch.tensor([0.0, -3, -2, 0, 3, -2])
    assert set(flow.sample(50, temperature=0).flatten().tolist()) == {-3, 3}
    assert not flow.distribution().has_rsample
