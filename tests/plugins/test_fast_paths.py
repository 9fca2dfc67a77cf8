"""Each fast path gives the plain path's result."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

import flowzoo
from flowzoo import testing
from flowzoo_plugins.maps.spline import Spline
from flowzoo_plugins.numerics import elementary, elu_integral, products

AUTOREGRESSIVE = ["maf", "nsf", "unf", "cnf", "bnaf", "umnn", "unf-paper", "cnf-paper"]


def with_derivatives(function, *inputs):
    """The value, and a first and a second derivative along fixed directions."""
    inputs = [x.clone().requires_grad_() for x in inputs]
    value = function(*inputs)
    first = torch.autograd.grad(value.sin().sum(), inputs, create_graph=True)
    return value, first, torch.autograd.grad(sum(part.square().sum() for part in first), inputs)


def flat(derivatives):
    value, first, second = derivatives
    return value, *first, *second


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("bias", [(130, 1), (150,)])
@pytest.mark.parametrize(
    "layout", [torch.clone, lambda x: x.T.contiguous().T, lambda x: x.repeat(1, 2)[:, : x.shape[1]]]
)
def test_product(bias, layout, monkeypatch):
    monkeypatch.setattr(products, "_SUITS", True)
    inputs = torch.randn(130, 140) / 12, torch.randn(140, 150), torch.randn(bias)
    found = with_derivatives(lambda a, b, c: products.product(layout(a), layout(b), c), *inputs)
    assert "Product" in found[0].grad_fn.name()
    wanted = with_derivatives(lambda a, b, c: a @ b + c, *(x.double() for x in inputs))
    for ours, exact in zip(flat(found), flat(wanted), strict=True):
        assert (ours - exact).abs().max() <= 32 * torch.finfo(ours.dtype).eps * exact.abs().max()


@given(st.floats(-40, 6), st.floats(-9, 1.5), st.sampled_from([torch.float32, torch.float64]))
def test_the_integral_in_training(start, log_gap, dtype):
    n0 = torch.full((2,), start, dtype=dtype)
    ends = [n0, n0 + torch.tensor([1, -1]) * 10**log_gap]
    results = []
    for training, kind in ((True, dtype), (False, torch.float64)):
        inputs = [end.to(kind, copy=True).requires_grad_() for end in ends]
        pieces = flowzoo.Pieces(torch.ones(1, 2, dtype=kind), *(x[None] for x in inputs), 0)
        value = elu_integral.integrate(pieces, training)
        results.append([value, *torch.autograd.grad(value.sum(), inputs)])
    size = results[1][0]
    limits = (1e-5, 2e-3, 2e-3) if dtype == torch.float32 else (1e-11, 1e-6, 1e-6)
    for found, wanted, limit in zip(*results, limits, strict=True):
        assert ((found - wanted).abs() <= limit * size).all()


@given(st.floats(-12, 0.9), st.sampled_from([-1, 1]))
def test_elementary_functions(power, sign):
    x = torch.tensor([sign * 10**power], dtype=torch.float64)
    torch.testing.assert_close(elementary.asinh(x)[0], x.asinh(), rtol=1e-13, atol=0)
    torch.testing.assert_close(elementary.sinh(x)[0], x.sinh(), rtol=1e-13, atol=0)
    torch.testing.assert_close(elementary.elu(x), torch.nn.functional.elu(x), rtol=0, atol=1e-14)


@pytest.mark.parametrize("model", AUTOREGRESSIVE)
@given(st.integers(1, 40), st.integers(1, 60), st.integers(0, 2))
def test_steps_give_the_parameters_of_a_whole_pass(model, features, width, context):
    flow = flowzoo.build(model, features, context, width=width, depth=1).double()
    (conditioner,) = (m for m in flow.modules() if isinstance(m, flowzoo.MaskedConditioner))
    x = 4 * torch.randn(3, features).double()
    given = torch.randn(3, context).double() if context else None
    with torch.no_grad():
        for weight in conditioner.parameters():
            weight.normal_(0, 0.3)
        steps = conditioner.steps(x, given)
        found = [next(steps).clone(), *(steps.send(c).clone() for c in x.split(1, 1)[:-1])]
        torch.testing.assert_close(torch.cat(found, 1), conditioner(x, given))


@pytest.mark.parametrize("model", ["maf", "nsf", "unf"])
def test_sampling_multiplies_no_more_than_one_pass(model):
    flow, counts = flowzoo.build(model, 30), []
    for work in (flow.decode, flow.encode):
        # With gradients, since the counter does not see products that are made in place.
        with FlopCounterMode(display=False) as counter:
            work(torch.zeros(2, 30))
        counts.append(counter.get_total_flops())
    assert counts[1] / 4 < counts[0] < counts[1]


@pytest.mark.parametrize("model", [*AUTOREGRESSIVE, "realnvp"])
def test_rsample_has_the_gradient_of_finite_differences(model):
    flow = testing.randomize(flowzoo.build(model, 3, 2, width=8)).double()
    context = torch.randn(2, dtype=torch.float64, requires_grad=True)
    leaves = [context, *flow.parameters()]
    direction = [torch.randn_like(leaf) for leaf in leaves]

    def value():
        torch.manual_seed(1)
        return flow.distribution(context).rsample((6,)).asinh().sum()

    slope = sum(
        (g * d).sum() for g, d in zip(torch.autograd.grad(value(), leaves), direction, strict=True)
    )
    values = []
    with torch.no_grad():
        for step in (1e-7, -2e-7):
            torch._foreach_add_(leaves, direction, alpha=step)
            values.append(value())
    assert slope.item() == pytest.approx((values[0] - values[1]).item() / 2e-7, rel=1e-4)


def test_second_derivatives_in_training():
    flow, x = testing.randomize(flowzoo.build("unf", 3, width=8)).double(), torch.randn(3).double()
    hessians = (
        torch.autograd.functional.hessian(flow.train(mode).log_prob, 20 + 9 * x)
        for mode in (True, False)
    )
    torch.testing.assert_close(*hessians)


@pytest.mark.parametrize("direction", ["forward", "inverse"])
def test_the_spline_s_derivatives(direction):
    inputs = 3 * torch.randn(7, 2).double(), 2 * torch.randn(7, 2, 11).double()
    function = getattr(Spline(2, bins=4).double(), direction)
    assert torch.autograd.gradcheck(function, [x.requires_grad_() for x in inputs])
    assert torch.autograd.gradgradcheck(function, inputs)


def test_the_derivatives_of_asinh():
    u = torch.tensor([0, 1e-3, -2, 50, -3e4], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(elementary.asinh, u)
    assert torch.autograd.gradgradcheck(elementary.asinh, u)


def test_the_packed_sort_gives_the_integral_of_the_full_one():
    flow = testing.randomize(flowzoo.build("unf-paper", 2, width=8000), strength=0.1)
    x = flow.sample(40)
    found = flow.encode(x)
    torch.testing.assert_close(found, flow.double().encode(x).float(), rtol=1e-4, atol=1e-4)
