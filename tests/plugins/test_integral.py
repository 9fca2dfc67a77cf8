"""The UNF integral: fast paths against node-by-node sums, and the closed form against SciPy."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from torch.nn.functional import elu

import flowzoo
from flowzoo.registry import find
from flowzoo_plugins.maps import integrands
from flowzoo_plugins.numerics import elu_integral


class Midpoint(flowzoo.Quadrature):
    """A third party's rule: nodes and weights alone."""

    def rule(self, count):
        nodes = (torch.arange(count, dtype=torch.float64) + 0.5) / count
        return nodes.flip(0), torch.full_like(nodes, 1 / count)


RULES = [find("quadrature", n).value for n in ("rectangle", "clenshaw-curtis", "gauss-legendre")]
EXACT = find("quadrature", "exact").value


def relu_net(seed, width):
    torch.manual_seed(seed)
    a, w = torch.randn(2, 3, width, dtype=torch.float64)
    c = torch.randn(4, 3, width, dtype=torch.float64)
    w[0, 0], w[1, 0] = 0.0, -0.0  # units that never switch
    return [t.requires_grad_() for t in (a, c, w, 2 * torch.rand(4, 3, dtype=torch.float64))]


def network(a, c, w, t):
    return (a * (c + w * (t[..., None] - 1)).relu()).sum(-1)


@pytest.mark.parametrize("kind", [*RULES, Midpoint])
@given(seed=st.integers(0, 10_000), width=st.integers(1, 60), count=st.integers(2, 70))
def test_fast_rule_matches_node_by_node(kind, seed, width, count):
    a, c, w, length = inputs = relu_net(seed, width)
    rule = kind(count)
    integrand = integrands.ReluSum(a, c, w, -1.0, length)
    fast = torch.stack([rule(integrand), integrand.last()])
    values = [elu(network(a, c, w, node * length)) + 1 for node in rule.nodes]
    slow = torch.stack(
        [length * (torch.stack(values, -1) @ rule.weights), network(a, c, w, length)]
    )
    torch.testing.assert_close(fast, slow, rtol=1e-11, atol=1e-11)
    mix = torch.randn_like(fast)
    torch.testing.assert_close(
        torch.autograd.grad(fast, inputs, mix), torch.autograd.grad(slow, inputs, mix)
    )


@pytest.mark.parametrize("kind", RULES)
@given(count=st.integers(2, 400))
def test_locate_is_a_search(kind, count):
    rule, u = kind(count), torch.rand(500, dtype=torch.float64) * 1.4 - 0.2
    assert torch.equal(rule.locate(u), torch.bucketize(u, rule.nodes))


@pytest.mark.parametrize("count", [2, 3, 8, 9])
def test_rules_are_exact_to_their_degree(count):
    for kind, degree in zip(RULES, (0, count - 1, 2 * count - 1), strict=True):
        rule = kind(count)
        for power in range(degree + 1):
            assert float(rule.nodes**power @ rule.weights) == pytest.approx(1 / (power + 1))


@pytest.mark.parametrize("seed", range(3))
def test_exact_matches_scipy(seed):
    a, c, w, length = (t.detach() for t in relu_net(seed, 12))
    ours = EXACT(2)(integrands.ReluSum(a, c, w, -1.0, length))
    for row, i in itertools.product(range(4), range(3)):

        def f(t, row=row, i=i):
            return float(elu(network(a[i], c[row, i], w[i], a.new_tensor(t))) + 1)

        end = float(length[row, i])
        kinks = [t for t in (1 - c[row, i] / w[i]).tolist() if 0 < t < end]
        truth = quad(f, 0, end, points=kinks or None, epsabs=1e-12, epsrel=1e-12, limit=200)[0]
        assert float(ours[row, i]) == pytest.approx(truth, rel=1e-9, abs=1e-10)


def test_exact_has_the_gradient_of_finite_differences():
    def integral(a, c, w, length):
        return EXACT(2)(integrands.ReluSum(a, c, w, -1.0, length))

    assert torch.autograd.gradcheck(integral, relu_net(0, 5))


@given(n0=st.floats(-40, 40), gap=st.sampled_from([0, 1e-9, 1e-4, 4e-3, 6e-3, 0.14, 0.16, 3, -50]))
def test_mean_of_phi_in_both_precisions(n0, gap):
    def phi(u):
        n = torch.tensor(n0 + u * gap, dtype=torch.float64)
        return float(n + 1 if n > 0 else n.exp())

    crossing = [-n0 / gap] if gap and 0 < -n0 / gap < 1 else None
    truth = quad(phi, 0, 1, points=crossing, epsabs=0, epsrel=1e-12)[0]
    for dtype, tolerance in ((torch.float64, 1e-10), (torch.float32, 2e-5)):
        ends = torch.tensor([n0, n0 + gap], dtype=dtype, requires_grad=True)
        mean = elu_integral.mean_phi(*ends)
        assert mean.item() == pytest.approx(truth, rel=tolerance)
        assert torch.autograd.grad(mean, ends)[0].isfinite().all()


def test_mean_of_phi_has_a_gradient_where_training_starts():
    ends = torch.zeros(2, requires_grad=True)
    assert torch.autograd.grad(elu_integral.mean_phi(*ends), ends)[0].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("model", ["unf", "unf-paper"])
def test_a_rule_acts_in_training_mode_alone(model):
    from flowzoo.testing import randomize

    flows = []
    for quadrature in ("rectangle", "exact"):
        torch.manual_seed(0)
        flows.append(randomize(flowzoo.build(model, 2, width=16, quadrature=quadrature, nodes=3)))
    rough, exact = flows
    x = exact.sample(50)
    torch.testing.assert_close(rough.log_prob(x), exact.log_prob(x))
    torch.testing.assert_close(exact.train().log_prob(x), rough.log_prob(x))
    assert (rough.train().log_prob(x) - exact.log_prob(x)).abs().mean() > 0.01


def test_chunks_of_nodes_give_the_same_gradients(monkeypatch):
    flow = flowzoo.build("unf-paper", 3, width=8, hidden_layers=2, norm_input=True).double().train()
    x = 0.2 * torch.randn(5, 3)
    whole = torch.autograd.grad(flow.log_prob(x).sum(), list(flow.parameters()))
    monkeypatch.setattr(integrands, "NODE_CHUNK_VALUES", 500)
    chunked = torch.autograd.grad(flow.log_prob(x).sum(), list(flow.parameters()))
    torch.testing.assert_close(chunked, whole)


@pytest.mark.parametrize("knobs", [{"hidden_layers": 2}, {"norm_input": True}])
def test_evaluation_of_a_deep_integrand_converges_to_the_trained_network(knobs):
    flow = flowzoo.build("unf-paper", 2, width=32, quadrature="gauss-legendre", nodes=500, **knobs)
    x = 0.2 * torch.randn(64, 2)
    flow.finish(x)
    assert (flow.log_prob(x) - flow.train().log_prob(x)).abs().mean() < 2e-3


def test_the_norm_input_gives_the_input_norm_one():
    layer = flowzoo.build("unf-paper", 3, width=4, norm_input=True).layers[1]
    x = 0.3 * torch.rand(5, 3)
    c = layer.conditioner(x)[..., :-1]
    extra = (1 - x.square().cumsum(1)).sqrt()
    units = c + layer.map.inner * x[..., None] + layer.map.norm * extra[..., None]
    expected = (layer.map.outer * units.relu()).sum(-1)
    torch.testing.assert_close(layer.map.network(x, layer.conditioner(x)), expected)


def test_exact_refuses_an_integrand_without_pieces():
    with pytest.raises(flowzoo.FlowzooError, match="one hidden layer"):
        flowzoo.build("unf-paper", 2, width=4, quadrature="exact", hidden_layers=2)


def test_the_paper_form_has_no_density_below_minus_one():
    scores = flowzoo.build("unf-paper", 1, width=8).log_prob([-1.01, -0.99, 50.0])
    assert scores.isfinite().tolist() == [False, True, True]
    assert flowzoo.build("unf-paper", 1, width=8, prior="normal").log_prob([-1.01]).isfinite()
