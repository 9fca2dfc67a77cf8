"""The Python interface of a flow."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

import flowzoo
from flowzoo import FlowzooError
from flowzoo.flow.noise import keyed_noise
from flowzoo.testing import randomize

QUICK = {"trainer.max_epochs": 2, "model.width": 8, "data.infer": False}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"time": 1.7e9 + rng.normal(size=400), "size": rng.lognormal(size=400)})


@pytest.fixture(scope="module")
def fitted(frame):
    return flowzoo.fit(frame, overrides=QUICK, progress=False)


def test_frames_arrays_and_tensors_agree(fitted, frame):
    scores = fitted.log_prob(frame)
    assert not fitted.training
    for same in (
        frame[["size", "time"]].assign(id="a"),
        frame.to_numpy(),
        torch.tensor(frame.values),
    ):
        assert torch.equal(fitted.log_prob(same), scores)
    assert fitted.log_prob(frame.to_numpy()[0]).shape == ()
    assert fitted.log_prob(frame.to_numpy().reshape(8, 50, 2)).shape == (8, 50)
    assert fitted.log_prob(frame[:0]).shape == (0,)


def test_a_series_is_matched_by_name_and_a_mask_means_empty(fitted, frame):
    assert fitted.log_prob(frame[["size", "time"]].iloc[0]) == fitted.log_prob(frame[:1])[0]
    assert fitted.log_prob(np.ma.masked_greater(frame.to_numpy()[:1], 1e9)).isnan()
    flow, numbered = flowzoo.build("unf-paper", 2, width=4), pd.DataFrame([[0.1, 0.5]])
    assert flow.log_prob(numbered[[1, 0]]) == flow.log_prob(numbered)


def test_a_large_offset_costs_no_precision(fitted, frame):
    truth = scipy.stats.norm.logpdf(frame.time - 1.7e9) + scipy.stats.lognorm.logpdf(
        frame["size"], 1
    )
    assert fitted.log_prob(frame).mean() == pytest.approx(truth.mean(), abs=0.15)
    samples = copy.deepcopy(fitted).bfloat16().float().sample_frame(2000)
    assert list(samples) == ["time", "size"]
    assert (samples.time - 1.7e9).std() == pytest.approx(1, abs=0.2)


def test_changing_units_changes_the_density_by_the_jacobian(fitted, frame):
    other = flowzoo.fit(frame * 1024, overrides=QUICK, progress=False)
    shifted = other.log_prob(frame * 1024) + 2 * math.log(1024)
    torch.testing.assert_close(shifted, fitted.log_prob(frame), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((3, 5)), "rows of 2 values"),
        (pd.DataFrame({"time": [1.0], "sise": [2.0]}), "no column 'size'"),
        (pd.DataFrame({"time": [1.0], "size": ["big"]}), "big"),
    ],
)
def test_bad_rows(fitted, data, message):
    with pytest.raises(FlowzooError, match=message):
        fitted.log_prob(data)


@pytest.mark.parametrize("model", ["nice", "cnf", "unf", "cnf-paper", "unf-paper"])
def test_rows_that_are_not_finite_spoil_no_gradient(model):
    flow = randomize(flowzoo.build(model, 2, width=8))
    scores = flow.log_prob(torch.tensor([[20.0, 25.0], [math.nan, 0.0], [math.inf, 0.0]]))
    assert scores[1].isnan()
    assert scores[2] == -math.inf
    scores[0].backward()
    assert all(weight.grad.isfinite().all() for weight in flow.parameters())


@pytest.mark.parametrize("model", ["nice", "cnf", "unf", "cnf-paper", "unf-paper"])
def test_rsample_has_the_gradient_of_finite_differences(model):
    # Not nice's own prior, whose rejection sampler has no finite differences.
    knobs = {"prior": "logistic"} if model == "nice" else {}
    flow = randomize(flowzoo.build(model, 2, width=8, **knobs)).double()

    def statistic():
        torch.manual_seed(1)
        return flow.distribution().rsample((8,)).asinh().sum()

    weights = list(flow.parameters())
    direction = [torch.randn_like(weight) * weight.detach().abs() for weight in weights]
    grads = torch.autograd.grad(statistic(), weights)
    values = []
    with torch.no_grad():
        for step in (1e-6, -2e-6):
            torch._foreach_add_(weights, direction, alpha=step)
            values.append(statistic())
    claimed = sum((grad * move).sum() for grad, move in zip(grads, direction, strict=True))
    torch.testing.assert_close(claimed, (values[0] - values[1]) / 2e-6, rtol=1e-4, atol=0)


@pytest.mark.parametrize("model", ["unf", "unf-paper", "cnf"])
def test_torch_func_goes_through_encode(model):
    flow, x = randomize(flowzoo.build(model, 3, width=8)).double(), 20 + torch.rand(4, 3).double()
    jacobians = torch.func.vmap(torch.func.jacrev(flow.encode))(x)
    expected = flow.prior().log_prob(flow.encode(x)) + jacobians.slogdet()[1]
    torch.testing.assert_close(flow.log_prob(x), expected)


def test_the_slope_is_right_exactly_on_a_knot():
    flow = flowzoo.build(
        "unf",
        1,
        layers=[{"name": "autoregressive", "map": "integrated-knots", "conditioner": "masked-mlp"}],
    )
    x = torch.arange(-5.0, 6.0, requires_grad=True)
    assert torch.autograd.grad(flow.encode(x).sum(), x)[0].tolist() == [1.0] * 11


def test_contexts_broadcast():
    flow = randomize(flowzoo.build("unf", 2, context=3, width=8))
    contexts = torch.randn(4, 3)
    assert flow.sample(5, contexts[0]).shape == (5, 2)
    distribution = flow.distribution(contexts)
    x = distribution.sample((5,))
    assert (distribution.batch_shape, x.shape) == ((4,), (5, 4, 2))
    torch.testing.assert_close(distribution.log_prob(x)[:, 1], flow.log_prob(x[:, 1], contexts[1]))
    with pytest.raises(FlowzooError, match="needs a context"):
        flow.log_prob(x)
    with pytest.raises(FlowzooError, match="contexts"):
        flow.log_prob(x[:, 0], contexts)


def test_chunks_change_nothing(monkeypatch):
    flow, x = randomize(flowzoo.build("unf", 3, width=8)), 20 + torch.randn(100, 3)
    whole = flow.log_prob(x)
    monkeypatch.setitem(flowzoo.flow.chain.CHUNK_VALUES, "cpu", 300)
    assert flow.chunk_rows < 20
    torch.testing.assert_close(flow.log_prob(x), whole)


def test_evaluation_ignores_autocast(fitted, frame):
    expected = fitted.log_prob(frame)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(fitted.log_prob(frame), expected)


@pytest.mark.parametrize("prior", ["normal", "exponential"])
def test_copies_keep_the_support(prior):
    flow = flowzoo.build("unf-paper", 1, width=8, prior=prior)
    for twin in (copy.deepcopy(flow), pickle.loads(pickle.dumps(flow))):
        assert torch.equal(twin.log_prob([-2.0, 0.1]), flow.log_prob([-2.0, 0.1]))


def test_temperature_scales_the_latent_spread():
    flow = randomize(flowzoo.build("unf", 2, width=8))
    assert flow.encode(flow.sample(4000, temperature=0.5)).std().item() == pytest.approx(0.5, 0.05)


def test_images_as_bytes_or_as_to_tensor_floats():
    flow = randomize(flowzoo.build("nice", (1, 4, 4), width=8))
    pixels = flow.sample(6)
    assert (pixels.dtype, pixels.shape) == (torch.uint8, (6, 1, 4, 4))
    for same in (pixels / 255, pixels[:, 0].numpy(), pixels.float(), pixels.permute(0, 2, 3, 1)):
        assert torch.equal(flow.log_prob(same), flow.log_prob(pixels))
    assert torch.equal(flow.decode(flow.encode(pixels)), pixels)
    for other in (pixels + 0.5, pixels / 256, pixels / 255 - 0.5):
        with pytest.raises(FlowzooError, match="uint8"):
            flow.log_prob(other)


def test_an_images_unit_is_one_grey_level():
    flow = flowzoo.build("nice-paper", (1, 1, 1), width=4, depth=0)
    mass = flow.log_prob(torch.arange(256, dtype=torch.uint8).view(-1, 1, 1, 1)).exp().sum()
    assert mass.item() == pytest.approx(scipy.stats.logistic.cdf(1) - 0.5, rel=1e-3)


@given(seed=st.integers(0, 1000))
def test_keyed_noise_is_uniform_and_follows_the_row(seed):
    torch.manual_seed(seed)
    rows = torch.randint(2, (50, 100))
    rows[1], rows[1, -1] = rows[0], 1 - rows[0, -1]
    noise = keyed_noise(rows, (100,))
    assert torch.equal(keyed_noise(rows.flip(0)[:7], (100,)), noise.flip(0)[:7])
    assert scipy.stats.kstest(noise.flatten(), "uniform").pvalue > 1e-4
    assert (noise[0] - noise[1]).abs().mean() > 0.2


def test_an_images_score_ignores_how_its_batch_is_scaled_and_an_opaque_alpha():
    flow = randomize(flowzoo.build("nice", (3, 5, 6), width=8))
    pixels = flow.sample(2)
    expected = flow.log_prob(pixels)
    assert torch.equal(flow.log_prob(torch.stack([pixels[0] / 255, pixels[1].float()])), expected)
    rgba = torch.cat([pixels, torch.full_like(pixels[:, :1], 255)], 1).permute(0, 2, 3, 1)
    assert torch.equal(flow.log_prob(rgba), expected)
