"""Every model in float32 on `--device`, with its fast paths, against plain float64 on the CPU."""

import copy
import os
import shutil
from unittest.mock import patch

import pytest
import torch
from torch._inductor import compile_fx

import flowzoo
from flowzoo import testing
from flowzoo.registry import entries

MODELS = [entry.name for entry in entries("model")]


def built(model, features=20, context=2, **knobs):
    shape = (1, 4, 4) if model == "glow" else features
    sizes = {"depth": 2} if model in ("glow", "realnvp", "nice") else {}
    sizes |= {"dropout": 0.0} if model == "any-order" else {}
    return testing.randomize(flowzoo.build(model, shape, context, **sizes | knobs), strength=0.1)


def batch(flow, rows):
    """Encoded rows, and their context."""
    context = torch.randn(rows, flow.codec.context)
    return flow.codec.encode(flow.sample((), context))[0].float(), context


def close(found, exact, tolerance):
    return (found.cpu() - exact).norm() <= tolerance * exact.norm()


@pytest.mark.parametrize("model", MODELS)
def test_scores_gradients_and_samples(model, device):
    flow = built(model, width=128 if model != "glow" else 16)
    exact, (x, context) = copy.deepcopy(flow).double(), batch(flow, 600)
    rule = "quadrature" in str(flow.architecture) and "exact" not in str(flow.architecture)
    results = []
    for each in (flow.to(device).train(), exact.train(rule)):
        rows, given = (part.to(each.device, each.dtype) for part in (x, context))
        scores = each.density(rows, given)
        gradient = torch.autograd.grad(scores.mean(), list(each.parameters()))
        with torch.no_grad():
            back = each.eval().untransform(each.transform(rows, given)[0], given)
        results.append((scores, torch.cat([part.flatten() for part in gradient]), back))
    for found, wanted, tolerance in zip(*results, (1e-4, 5e-3, 1e-3), strict=True):
        assert close(found, wanted, tolerance)


@pytest.mark.parametrize("model", MODELS)
def test_no_tensor_is_made_on_the_cpu_by_mistake(model):
    """The meta device refuses to mix with the CPU, as a GPU does."""
    flow = built(model, 3, width=8)
    x, context = (part.to("meta") for part in batch(flow, 4))
    flow.to("meta").train().density(x, context).sum().backward()
    assert all(weight.grad.is_meta for weight in flow.parameters())


@pytest.mark.parametrize(
    "model",
    [
        m if m in ("unf", "cnf", "glow") else pytest.param(m, marks=pytest.mark.thorough)
        for m in MODELS
    ],
)
def test_the_tensor_path_compiles_as_one_graph(model, device):
    flow = built(
        model, 2, width=8, **{"blocks" if model in ("any-order", "ensemble") else "depth": 1}
    )
    x, context = (part.to(device) for part in batch(flow, 8))

    flow.to(device)

    def both_ways(x, context):
        return flow.density(x, context), flow.untransform(flow.transform(x, context)[0], context)

    def compiled(function):
        torch.compiler.reset()
        return torch.compile(function, fullgraph=True, backend="eager")

    with torch.no_grad():
        torch.testing.assert_close(compiled(both_ways)(x, context), both_ways(x, context))
    gradients = [
        torch.autograd.grad(density(x, context).sum(), list(flow.parameters()))
        for density in (compiled(flow.train().density), flow.density)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("model", ["unf", "glow"])
def test_fit(model, device):
    data = torch.randn(300, 4).cumsum(1).square()
    data = (10 * data).clamp(max=255).byte().view(-1, 1, 2, 2) if model == "glow" else data
    scores = []
    for steps in (1, 40):
        changes = {"trainer.accelerator": device, "trainer.max_steps": steps, "model.depth": 2}
        flow = flowzoo.fit(
            data, model, overrides=changes | {"optim.patience": None}, progress=False
        )
        scores.append(flow.log_prob(data).mean())
    assert scores[1] > scores[0] + 0.1


@pytest.mark.skipif(not shutil.which(os.getenv("CXX", "g++")), reason="there is no C++ compiler")
@pytest.mark.filterwarnings("error:Compiling failed")
def test_training_through_inductor_matches_eager_training(device):
    def scores(steps, compile):
        changes = {
            "model.depth": 1,
            "model.width": 8,
            "data.batch_size": 64,
            "optim.patience": None,
            "optim.compile": compile,
            "trainer.max_steps": steps,
            "trainer.accelerator": device,
        }
        return flowzoo.fit(x, "unf", overrides=changes, progress=False).log_prob(x)

    x = torch.randn(500, 3).cumsum(1).square()
    torch.compiler.reset()
    with patch.object(compile_fx, "compile_fx", wraps=compile_fx.compile_fx) as inductor:
        compiled = scores(5, compile=True)
    assert inductor.called
    eager, barely_trained = scores(5, compile=False), scores(1, compile=False)
    assert close(compiled, eager.cpu(), 1e-4)
    assert not close(barely_trained, eager.cpu(), 1e-2)


def test_compiling_without_a_compiler_is_no_failure(monkeypatch):
    def missing(graph, inputs):
        raise RuntimeError("no C++ compiler")

    real = torch.compile
    monkeypatch.setattr(torch, "compile", lambda function, **_: real(function, backend=missing))
    x, changes = torch.randn(99, 2), {"trainer.max_steps": 3, "optim.patience": None}
    with pytest.warns(UserWarning, match="Compiling failed"):
        flow = flowzoo.fit(x, "maf", overrides=changes | {"optim.compile": True}, progress=False)
    plain = flowzoo.fit(x, "maf", overrides=changes, progress=False)
    assert torch.equal(flow.log_prob(x), plain.log_prob(x))


def test_only_a_long_run_is_compiled(monkeypatch):
    calls = []
    monkeypatch.setattr(torch, "compile", lambda function, **_: calls.append(function) or function)
    monkeypatch.setattr("flowzoo.training.compiling.REPAID_STEPS", 4)
    for steps, expected in {3: 0, 4: 1}.items():
        changes = {"trainer.max_steps": steps, "trainer.accelerator": "cpu"}
        flowzoo.fit(torch.randn(99, 2), overrides=changes, progress=False)
        assert len(calls) == expected
