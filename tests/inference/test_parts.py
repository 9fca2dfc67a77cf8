"""The pieces of `fit_density`'s sampler, each against a known answer."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Normal

import flowzoo
from flowzoo.config.settings import OptimSettings
from flowzoo.inference.annealing import Mover
from flowzoo.inference.box import Box
from flowzoo.inference.calling import Density
from flowzoo.inference.guide import Guide
from flowzoo.inference.modes import find_modes
from flowzoo.inference.students import Students
from flowzoo.inference.weights import bearable_power, effective_size, resample


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def probed(function, features=2, device="cpu", **options):
    density = Density(function, Box(None, features), torch.float32, torch.device(device), **options)
    density.probe(torch.zeros(1, features, dtype=torch.float64))
    return density


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_box_opens_with_the_right_slope():
    box, u = Box([(-1, 3), (2, None), (None, 5), (None, None)], 4), normal(50, 4)
    x = box.rows(u)
    torch.testing.assert_close(box.opened(x), u)
    slopes = (box.rows(u + 1e-6) - box.rows(u - 1e-6)).abs() / 2e-6
    torch.testing.assert_close(box.log_slope(u), slopes.log().sum(1), atol=1e-5, rtol=0)
    rounded = box.rounded(box.rows(30 * u), torch.float32)
    assert ((box.low < rounded) & (rounded < box.high)).all()


@pytest.mark.parametrize(
    ("function", "numpy"),
    [
        (lambda x: -x.square().sum(1), False),
        (lambda x: -(x**2).sum(1), False),
        (lambda x: torch.from_numpy(-np.square(x.numpy()).sum(1)), False),
        (lambda x: -np.sum(x**2, axis=1), True),
        (lambda x: -np.square(x).sum(1), True),
        (lambda x: [-(row.item(0) ** 2) - row.item(1) ** 2 for row in x], True),
    ],
)
def test_what_a_function_takes_is_found_out(function, numpy):
    density, u = probed(function), normal(5, 2)
    assert density.numpy == numpy
    torch.testing.assert_close(density(u), -u.square().sum(1), atol=1e-5, rtol=0)


def test_a_function_gets_all_its_rows_on_one_device():
    seen = []

    def record(x):
        seen.append(x.device.type if torch.is_tensor(x) else "array")
        return torch.zeros(len(x))

    for numpy, place in {None: "meta", True: "array"}.items():
        seen.clear()
        probed(record, device="meta", numpy=numpy)(normal(5000, 2))
        assert seen == [place] * 3


def test_only_the_rows_that_a_function_refuses_have_no_density():
    density = probed(lambda x: Normal(0.0, x[:, 0].exp()).log_prob(x[:, 1]))
    u = normal(9, 2)
    u[4, 0] = -200  # the scale underflows
    assert density(u).isfinite().tolist() == [row != 4 for row in range(9)]
    assert density.undefined == 1


def test_students_against_scipy():
    students = Students(normal(2, 3), normal(2, 3, 3), 4.0)
    centre, axes, u = students.centres[1], students.axes[1], students.sample([0, 3000])
    truth = stats.multivariate_t(centre.numpy(), (axes @ axes.T).numpy(), df=4)
    np.testing.assert_allclose(students.log_probs(u)[:, 1], truth.logpdf(u.numpy()))
    assert stats.kstest((u - centre)[:, 0] / axes[0].norm(), stats.t(4).cdf).pvalue > 0.01


def test_weights():
    log_w = torch.cat([1e6 * normal(500), torch.full((500,), -torch.inf)])
    tempered = bearable_power(log_w, 0.5) * log_w
    assert effective_size(tempered).item() == pytest.approx(250, rel=0.01)
    counts = resample(tempered, 2000).bincount(minlength=1000)
    assert (counts - 2000 * tempered.softmax(0)).abs().max() < 1
    assert not counts[500:].any()


def test_moves_keep_the_target_under_a_wrong_guide():
    guide = Guide(flowzoo.build("unf", 2, depth=1, width=8), OptimSettings())
    guide.follow(normal(500, 2).exp() - 1, torch.zeros(500).double(), 3, 500)
    density, start = probed(lambda x: -x.square().sum(1) / 2), normal(3000, 2)
    u = Mover(density, guide).mix(start, density(start))[0][-3000:]
    assert (u != start).any(1).double().mean() > 0.6
    assert stats.kstest(u.flatten(), stats.norm.cdf).pvalue > 0.01


def test_a_ring_is_one_mode_and_a_spot_within_it_another():
    def target(x):
        radius = x.norm(dim=1)
        return torch.logaddexp(-50 * (radius - 3).square(), -50 * radius.square())

    angles = math.tau * torch.rand(1500)
    ring = (3 + 0.1 * normal(1500, 1)) * torch.stack([angles.cos(), angles.sin()], 1)
    samples = torch.cat([ring, 0.1 * normal(5, 2)])
    modes = find_modes(probed(target), samples, samples[-1:])
    assert [round(mode.mass * 1505) for mode in modes] == [1500, 5]
