"""The plugins work on a torch that lacks the private names which they use."""

import runpy
from types import SimpleNamespace

import torch
from torch import distributions

from flowzoo import Pieces
from flowzoo_plugins.numerics import elementary, elu_integral, products
from flowzoo_plugins.priors import factorial


def imported_anew(module):
    """A separate copy of the module, which meets torch as it is now."""
    return SimpleNamespace(**runpy.run_path(module.__file__))


def test_a_product_without_onednn_s_operator(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    a, b = torch.randn(130, 140, requires_grad=True), torch.randn(140, 150)
    assert a.numel() * b.shape[1] >= products.FEWEST_MULTIPLICATIONS
    found = imported_anew(products).product(a, b)
    assert found.grad_fn.name() == (a @ b).grad_fn.name()
    assert torch.equal(found, a @ b)


def test_torch_func_where_torch_cannot_tell_that_it_runs(monkeypatch):
    def integral(ends):
        pieces = Pieces(torch.ones(3), *ends, 0)
        return elu_integral.integrate(pieces, training=True)

    ends = torch.randn(2, 3, dtype=torch.float64, requires_grad=True)
    (wanted,) = torch.autograd.grad(integral(ends), ends)
    with monkeypatch.context() as lacking:
        lacking.delattr(torch._C, "_are_functorch_transforms_active")
        monkeypatch.setattr(elu_integral, "by_hand", imported_anew(elementary).by_hand)
    torch.testing.assert_close(torch.func.grad(integral)(ends), wanted)


def test_student_t_where_torch_keeps_other_attributes(monkeypatch):
    class Changed(distributions.StudentT):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            self._ready = True

        def rsample(self, sample_shape=()):
            assert self._ready
            return super().rsample(sample_shape)

    def sample_and_score(module):
        torch.manual_seed(0)
        prior = module.StudentT(3, df=4.0)()
        z = prior.rsample((5,))
        return z, prior.log_prob(z)

    wanted = sample_and_score(factorial)
    monkeypatch.setattr(distributions, "StudentT", Changed)
    torch.testing.assert_close(sample_and_score(imported_anew(factorial)), wanted, rtol=0, atol=0)
