"""`fit_density`, on targets whose normalizer is known."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import MultivariateNormal, Normal

import flowzoo
from flowzoo.inference import density as course

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TINY = {"model.depth": 1, "model.width": 8}


def quick(target, features=2, model="maf", **options):
    small = {"particles": 128, "repeats": 2, "draws": 3000, "steps": 1, "progress": False}
    return flowzoo.fit_density(target, features, model, **small | {"overrides": TINY} | options)


def banana(x):
    return -(x[:, 0] ** 2) / 2 - 2 * (x[:, 1] - x[:, 0] ** 2) ** 2


def needle_and_hill(x):
    needle, hill = Normal(4.0, 0.05).log_prob(x).sum(1), Normal(-2.0, 1.0).log_prob(x).sum(1)
    return torch.logaddexp(needle + math.log(0.3), hill + math.log(0.7))


def test_a_narrow_mode_keeps_its_mass():
    calls = []
    found = quick(lambda x: calls.append(len(x)) or needle_and_hill(x), particles=512)
    assert found.log_z == pytest.approx(0, abs=0.03)
    assert found.agree
    assert found.evaluations == sum(calls)
    assert (found.samples.shape, found.samples.dtype) == ((3000, 2), torch.float32)
    needle = found.samples[found.samples.sum(1) > 7]
    assert len(needle) / 3000 == pytest.approx(0.3, abs=0.03)
    assert needle.std().item() == pytest.approx(0.05, rel=0.1)
    assert [mode.mass for mode in found.modes] == pytest.approx([0.7, 0.3], abs=0.03)
    assert found.modes[1].location.tolist() == pytest.approx([4, 4], abs=0.02)


def test_a_mode_that_one_repeat_holds_is_counted_and_warned_of(monkeypatch):
    def target(x):
        return np.logaddexp(-np.square(x).sum(1), -np.square(x - 1e4).sum(1))

    search, turns = course.find_peaks, iter([1, 0])
    monkeypatch.setattr(
        course, "find_peaks", lambda d, start, n: search(d, start[: next(turns)], n)
    )
    with pytest.warns(UserWarning, match="repeats disagree"):
        found = quick(target, start=[1e4, 1e4])
    assert not found.agree
    assert found.log_z == pytest.approx(math.log(math.tau), abs=0.1)
    assert found.repeats[0] - found.repeats[1] == pytest.approx(math.log(2), abs=0.15)
    assert found.log_z_stderr > 0.3


def test_numpy_within_bounds(tmp_path):
    parts = stats.beta(0.7, 3, 0.1, 2), stats.gamma(2, 5), stats.weibull_max(1.5, -1)

    def target(x):
        return sum(part.logpdf(column) for part, column in zip(parts, x.T, strict=True)) + 3

    found = quick(target, 3, bounds=[(0.1, 2.1), (5, None), (None, -1)], steps=30)
    assert found.log_z == pytest.approx(3, abs=0.03)
    assert len(found.modes) == 1
    found.flow.save(tmp_path / "flow.safetensors")
    drawn = flowzoo.load(tmp_path / "flow.safetensors").sample(3000)
    for part, corrected, own in zip(parts, found.samples.T, drawn.T, strict=True):
        assert part.logpdf(corrected).min() > -np.inf
        assert stats.kstest(corrected, part.cdf).statistic < 0.04
        assert stats.kstest(own, part.cdf).statistic < 0.1
    assert found.flow.log_prob([3.0, 6, -2]) == -math.inf


def test_a_small_support_is_found_from_a_start():
    def disc(x):
        return np.where(np.square(x - 300).sum(1) < 0.01, 0, -np.inf)

    found = quick(disc, start=[[0, 0], [300, 300]])
    assert found.log_z == pytest.approx(math.log(0.01 * math.pi), abs=0.05)
    assert np.isfinite(disc(found.samples.numpy())).mean() > 0.99  # but for float32's rounding


def test_nan_counts_as_no_density_with_a_warning():
    with pytest.warns(UserWarning, match="NaN"):
        found = quick(lambda x: (0 * x.log() - x).sum(1), 1)
    assert found.log_z == pytest.approx(0, abs=0.05)


def test_a_narrow_valley_far_from_the_origin():
    truth = MultivariateNormal(
        torch.tensor([500.0, -3]), torch.tensor([[1e4, 0.999], [0.999, 1e-4]])
    )
    found = quick(lambda x: truth.log_prob(x) + 7, model="realnvp")
    assert found.log_z == pytest.approx(7, abs=0.03)


def test_float64():
    found = quick(lambda x: -((x - 1e5) / 0.001).square().sum(1) / 2, 1, dtype=torch.float64)
    assert found.log_z == pytest.approx(math.log(0.001 * math.tau**0.5), abs=0.02)
    assert found.samples.std().item() == pytest.approx(0.001, rel=0.1)


def test_another_objective_trains_on_the_target_too():
    def target(x):
        tracked.append(x.requires_grad)
        return (x.log() - x).sum(1)

    tracked, settings = [], TINY | {"optim.objective": "reverse-kl", "optim.lr": 0.2}
    found = quick(target, 1, bounds=[(0, None)], steps=40, overrides=settings)
    assert tracked[-41:] == [False] + [True] * 40
    assert found.flow.sample(4000).median().item() == pytest.approx(
        stats.gamma(2).median(), abs=0.15
    )


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (lambda x: -x.square(), {}, "one value for each row"),
        (lambda x: -(x**2).sum(0), {}, "one value for each row"),
        (lambda x: x.missing, {}, "AttributeError"),
        (lambda x: x.square().sum(1), {}, "no finite integral"),
        (lambda x: -x[:, 0].square(), {}, "no finite integral"),
        (lambda x: 0 * x.sum(1), {"bounds": [(0, 1), (0, None)]}, "no finite integral"),
        (lambda x: x[:, 0] - math.inf, {}, "at all 512 points"),
        (lambda x: -((x - 1e5) / 0.01).square().sum(1), {}, "float64"),
        (banana, {"bounds": (0, 1)}, "2 pairs"),
        (banana, {"bounds": [(0, 1), (1, 1)]}, "low below high"),
        (banana, {"start": [1, 2, 3]}, "row of 2 values"),
        (banana, {"start": [1, 2], "bounds": [(0, 1)] * 2}, "within the bounds"),
        (banana, {"repeats": 1}, "repeats must be a whole number from 2"),
        (banana, {"overrides": {"optim.objective": "reverse"}}, "reverse-kl"),
        (banana, {"numpy": True, "overrides": {"optim.objective": "reverse-kl"}}, "with torch"),
    ],
)
def test_bad_input(target, options, cause):
    with pytest.raises(flowzoo.FlowzooError, match=cause):
        quick(target, **options)


@pytest.mark.thorough
def test_a_banana_by_default():
    found = flowzoo.fit_density(banana, 2)
    assert found.log_z == pytest.approx(math.log(math.pi), abs=0.02)
    assert found.ess > 0.5 * found.draws
    assert len(found.modes) == 1
    x = found.flow.sample(2000)
    gaps = banana(x) - found.flow.log_prob(x)
    assert gaps.median().item() == pytest.approx(math.log(math.pi), abs=0.05)


@pytest.mark.thorough
def test_the_neck_of_a_funnel():
    def funnel(x):
        others = Normal(0.0, (x[:, :1] / 2).exp()).log_prob(x[:, 1:])
        return Normal(0.0, 3.0).log_prob(x[:, 0]) + others.sum(1)

    found = quick(funnel, 10, particles=1024, draws=10_000)
    assert found.log_z == pytest.approx(0, abs=0.05)
    assert stats.kstest(found.samples[:, 0], stats.norm(0, 3).cdf).statistic < 0.04


@pytest.mark.thorough
def test_a_seed_repeats_and_leaves_the_generator_alone():
    state = torch.get_rng_state()
    first, again, other = (quick(banana, seed=seed) for seed in (1, 1, 2))
    assert torch.equal(first.samples, again.samples)
    assert first.log_z == again.log_z != other.log_z
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.thorough
def test_two_processes_train_the_flow():
    found = quick(
        banana, steps=5, overrides=TINY | {"trainer.devices": 2, "trainer.strategy": "ddp_spawn"}
    )
    assert found.flow.log_prob(found.samples).isfinite().all()


@pytest.mark.thorough
def test_too_few_particles_give_a_warning():
    def bananas(x):
        return sum(banana(pair) for pair in x.split(2, 1))

    with pytest.warns(UserWarning) as caught:
        found = quick(bananas, 40, particles=16)
    assert [str(warning.message) for warning in caught] == found.warnings
    assert any("sample size is only" in text for text in found.warnings)
