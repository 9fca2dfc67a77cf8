import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flowzoo import find_root


def staircase(x):
    """Two steep steps on a nearly flat line, which sends plain Newton steps astray."""
    steps = torch.stack([(30 * (x - 5)).tanh(), (x + 40).tanh()])
    slope = 1e-3 + 30 * (1 - steps[0] ** 2) + (1 - steps[1] ** 2)
    return 1e-3 * x + steps.sum(0), slope.log()


@given(x=st.floats(-1e12, 1e12) | st.floats(-50, 10))
def test_roots_are_found_anywhere(x):
    x = torch.tensor([x], dtype=torch.float64)
    assert find_root(staircase, staircase(x)[0]).item() == pytest.approx(x.item(), 1e-9, 1e-9)


def test_no_root_gives_nan():
    y = torch.tensor([math.nan, 2.0, 0.5])
    x = find_root(lambda x: (x.tanh(), (1 - x.tanh() ** 2).log()), y)
    assert x[:2].isnan().all()
    assert x[2] == pytest.approx(math.atanh(0.5))
