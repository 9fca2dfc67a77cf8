"""Layers broken on purpose, and the check that must catch each."""

import pytest
import torch

import flowzoo
from flowzoo import testing


class Sound(flowzoo.Layer):
    """y = asinh(x) · eˢ."""

    def __init__(self, shape, context=0):
        super().__init__(shape, context)
        self.s = torch.nn.Parameter(torch.zeros(shape))

    def forward(self, x, context=None):
        return x.asinh() * self.s.exp(), (self.s - x.square().log1p() / 2).sum(1)

    def inverse(self, y, context=None):
        x = (y * (-self.s).exp()).sinh()
        return x, -self.forward(x)[1]


class ForgetsItsScale(Sound):
    def forward(self, x, context=None):
        y, log_det = super().forward(x)
        return y, log_det - self.s.sum()  # right until s moves from zero


class SearchesAFixedInterval(Sound):
    def inverse(self, y, context=None):
        x, log_det = super().inverse(y)
        return x.clamp(-1000, 1000), log_det


class LosesMass(flowzoo.Layer):
    """A true log-determinant and a true inverse, but its range is only (−2, 2)."""

    def forward(self, x, context=None):
        return 2 * x / (1 + x.abs()), (2 / (1 + x.abs()).square()).log().sum(1)

    def inverse(self, y, context=None):
        x = y / (2 - y.abs())
        return x, -self.forward(x)[1]


class SamplesAskew(Sound):
    def inverse(self, y, context=None):
        return super().inverse(1.1 * y)


class DetachesItsInverse(Sound):
    def inverse(self, y, context=None):
        x, log_det = super().inverse(y)
        return x.detach() + y - y.detach(), log_det


class UsesBatchStatistics(Sound):
    def forward(self, x, context=None):
        return super().forward(x - x.mean(0))


LAYERS = [
    Sound,
    ForgetsItsScale,
    SearchesAFixedInterval,
    LosesMass,
    SamplesAskew,
    DetachesItsInverse,
    UsesBatchStatistics,
]


@pytest.fixture(autouse=True)
def registered(plugin):
    plugin(flowzoo_layers={layer.__name__: layer for layer in LAYERS})


def test_a_sound_layer_passes():
    testing.check_component("layer", "Sound", reload=False)


@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize(
    ("layer", "check", "message"),
    [
        ("ForgetsItsScale", testing.check_jacobian, "log-determinant"),
        ("ForgetsItsScale", testing.check_density, "mass"),
        ("SearchesAFixedInterval", testing.check_round_trip, "round trip"),
        ("LosesMass", testing.check_density, "mass 0.9"),
        ("SamplesAskew", testing.check_density, "samples stray"),
        ("DetachesItsInverse", testing.check_jacobian, "Jacobian"),
        ("UsesBatchStatistics", testing.check_missing, "depends on its batch"),
    ],
)
def test_fault_is_caught(layer, check, message, features):
    with pytest.raises(AssertionError, match=message):
        check(testing.flow_around("layer", layer, features))


def test_state_outside_the_model_file_is_caught():
    flow = testing.flow_around("layer", {"name": "scale", "rate": 2})
    flow.layers[0].rate = 3  # a plain attribute, which no file records
    with pytest.raises(AssertionError, match="differently"):
        testing.check_reload(flow)


def test_a_rule_whose_weights_do_not_sum_to_one_is_caught(plugin):
    class Short(flowzoo.Quadrature):
        def rule(self, count):
            return (torch.arange(count) + 0.5) / count, torch.full((count,), 0.9 / count)

    plugin(flowzoo_quadratures={"short": Short})
    with pytest.raises(AssertionError, match="off the exact integral"):
        testing.check_component("quadrature", "short", (3,), reload=False)
