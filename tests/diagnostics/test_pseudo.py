"""The pseudo-network, the convexity that the paper builds on it, and the run's diagnostics."""

from itertools import pairwise

import pandas as pd
import pytest
import torch

import flowzoo
from flowzoo.data.dataset import Rows
from flowzoo.runs.history import Measurements
from flowzoo_plugins.diagnostics.pseudo import PseudoNetwork
from flowzoo_plugins.numerics.elu_integral import log_phi, phi


def pseudo_of(model, **knobs):
    layer = flowzoo.build(model, 2, width=12, **knobs).double().layers[-1]
    return PseudoNetwork(layer), 0.3 * torch.randn(8, 2, dtype=torch.float64)


def moved(start, direction, size):
    return {name: value + size * direction[name] for name, value in start.items()}


def noise(start):
    return {name: torch.randn_like(value) for name, value in start.items()}


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("model", ["cnf-paper", "unf-paper"])
def test_it_is_the_linearization_by_finite_differences(model, layers):
    pseudo, x = pseudo_of(model, hidden_layers=layers)
    start, direction = pseudo.start, noise(pseudo.start)
    ahead, behind = (pseudo.network(moved(start, direction, h), x) for h in (1e-7, -1e-7))
    expected = pseudo.network(start, x) + (ahead - behind) / 2e-7
    torch.testing.assert_close(
        pseudo(moved(start, direction, 1), x), expected, atol=1e-6, rtol=1e-6
    )


def test_under_squaring_it_is_linear_in_the_squares():
    torch.manual_seed(0)
    squared, x = pseudo_of("cnf-paper", positivity="squaring")
    torch.manual_seed(0)
    plain, _ = pseudo_of("cnf-paper", positivity="projection")
    free = moved(squared.start, noise(squared.start), 0.5)
    squares = {name: v**2 if ".map." in name else v for name, v in free.items()}
    torch.testing.assert_close(squared(free, x), plain(squares, x), atol=1e-5, rtol=1e-5)


def cnf_loss(pseudo, weights, x):
    """Σ P² / 2 − log ∂Pᵢ/∂xᵢ, which is infinite where P does not rise."""
    slope = (pseudo(weights, x, own=x + 1e-6) - pseudo(weights, x, own=x - 1e-6)) / 2e-6
    return (pseudo(weights, x).square() / 2 - slope.clamp(min=0).log()).sum()


def unf_loss(pseudo, weights, x):
    """Σ fᵢ − log ∂fᵢ/∂xᵢ, with the rectangle rule for f."""
    values = [phi(pseudo(weights, x, own=-1 + (x + 1) * k / 5)) for k in range(1, 6)]
    return ((x + 1) * torch.stack(values).mean(0) - log_phi(pseudo(weights, x))).sum()


def bulge(loss, pseudo, x, a, b):
    """How far the loss at a segment's middle lies above the mean of its ends."""
    middle = {name: (a[name] + b[name]) / 2 for name in a}
    return loss(pseudo, middle, x) - (loss(pseudo, a, x) + loss(pseudo, b, x)) / 2


@pytest.mark.parametrize(
    ("model", "loss", "size"), [("cnf-paper", cnf_loss, 0.3), ("unf-paper", unf_loss, 3.0)]
)
def test_its_loss_is_convex_in_the_papers_forms(model, loss, size):
    pseudo, x = pseudo_of(model, train_outer=False)
    ends = [moved(pseudo.start, noise(pseudo.start), size) for _ in range(41)]
    bulges = torch.stack([bulge(loss, pseudo, x, a, b) for a, b in pairwise(ends)])
    assert bulges.isfinite().sum() >= 20
    assert bulges[bulges.isfinite()].max() < 1e-6


def test_its_loss_is_not_convex_under_squaring():
    pseudo, x = pseudo_of("cnf-paper", train_outer=False, positivity="squaring")
    # One unit's free parameter changes sign: the same network at both ends, a worse one between.
    flipped = {name: value.clone() for name, value in pseudo.start.items()}
    flipped["layer.map.inner"][:, 0] *= -1
    assert 1e-3 < bulge(cnf_loss, pseudo, x, pseudo.start, flipped) < torch.inf


def test_diagnostics_against_known_values():
    flow, x = flowzoo.build("unf-paper", 2, width=8), 0.2 * torch.randn(300, 2)
    wanted = ["weight_distance", "pseudo_gap"]
    diagnostics = Measurements(
        flow, Rows(x), wanted, truth=lambda rows: torch.full((len(rows),), -1.0)
    )
    start = diagnostics({"log_prob": -1.5, "outside": 0})
    assert (start["weight_distance"], start["pseudo_gap"]) == (0, 0)
    assert (start["kl"], start["tv_bound"]) == (0.5, 0.5)
    flow.layers[-1].map.inner.data += 1
    later = diagnostics({"log_prob": -1.5, "outside": 1})
    assert later["weight_distance"] == pytest.approx(4)
    assert later["pseudo_gap"] > 0
    assert later["tv_bound"] == 1


def test_the_linear_gap_is_zero_only_for_a_linear_flow():
    x = torch.randn(300, 2)
    linear, bent = (flowzoo.build("nice", 2, layers=[layer]) for layer in ("scale", "asinh"))
    assert Measurements(linear, Rows(x), ["linear_gap"])({})["linear_gap"] < 1e-6
    assert Measurements(bent, Rows(20 * x), ["linear_gap"])({})["linear_gap"] > 0.1


@pytest.mark.parametrize("model", ["nice", "cnf", "unf"])
def test_any_run_can_log_them(model, tmp_path):
    wanted = ["weight_distance", "pseudo_gap", "linear_gap"]
    changes = {"metrics": wanted, "trainer.max_epochs": 1, "model.width": 8}
    flowzoo.fit("grid", model, out=tmp_path, overrides=changes, progress=False)
    last = pd.read_csv(tmp_path / "history.csv").iloc[-1]
    assert (last[[*wanted, "kl", "tv_bound"]] > 0).all()
