import pytest
import torch

import flowzoo
from flowzoo.testing import check_component, check_flow, check_reload, randomize

PARTS = {"layer": "leaky-scale", "map": "wave", "prior": "laplace", "quadrature": "midpoint"}


@pytest.mark.parametrize(("kind", "name"), PARTS.items())
def test_component(kind, name):
    check_component(kind, name, reload=False)


def test_model():
    check_flow(randomize(flowzoo.build("wavy", 3, context=2)))


def test_trains_saves_and_reloads():
    flow = flowzoo.fit("wavy-banana", progress=False)
    x, y = flow.sample(5000).T
    assert (y - x * x).median().abs() < 0.1
    assert (y - x * x).abs().median() < 0.4  # the truth is 0.34
    check_reload(flow)


def test_zoo_entry():
    on, off = flowzoo.load("wavy-banana").log_prob(torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    assert on > off + 3
