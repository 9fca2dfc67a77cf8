"""With the same weights, our maps and masked networks are zuko's."""

import pytest
import torch
import zuko
from hypothesis import given
from hypothesis import strategies as st

import flowzoo
from flowzoo_plugins.maps.spline import Spline


@given(st.integers(2, 16), st.floats(0.1, 8), st.integers(0, 99))
def test_spline(bins, spread, seed):
    torch.manual_seed(seed)
    x, params = 4 * torch.randn(50, 3).double(), spread * torch.randn(50, 3, 3 * bins - 1).double()
    ours, theirs = (
        Spline(3, bins).double(),
        zuko.transforms.MonotonicRQSTransform(*params.split(bins, -1)),
    )
    for found, wanted in zip(ours(x, params), theirs.call_and_ladj(x), strict=True):
        assert (found - wanted).abs().max() < 1e-6
    assert (ours.inverse(x, params)[0] - theirs.inv(x)).abs().max() < 1e-6


def copy_network(theirs, ours, features, context, flip):
    """Our units are sorted by rank, our inputs by their order, and our outputs by parameter."""
    order = torch.arange(features).flip(0) if flip else torch.arange(features)
    before = torch.cat([features + torch.arange(context), order])
    linears = [layer for layer in theirs if hasattr(layer, "mask")]
    reach = torch.eye(features + context).double()
    for source, target in zip(linears, [ours.first, *ours.plain, ours.last], strict=True):
        reach = (source.mask.double() @ reach).sign()
        after = reach.sum(1).argsort(stable=True)
        if target is ours.last:
            after = torch.arange(len(reach)).view(features, -1)[order].T.flatten()
        assert torch.equal(target.mask.bool(), source.mask[after][:, before].bool())
        target.weight.copy_(source.weight[after][:, before])
        target.bias.copy_(source.bias[after])
        before = after


@pytest.mark.parametrize("context", [0, 2])
@pytest.mark.parametrize("model", ["maf", "nsf"])
@torch.no_grad()
def test_whole_flow(model, context):
    theirs = getattr(zuko.flows, model.upper())(5, context, hidden_features=[20, 20]).double()
    ours = flowzoo.build(model, 5, context, width=20, activation="relu")
    layers = [spec for spec in ours.architecture["layers"] if spec["name"] == "autoregressive"]
    ours = flowzoo.build(model, 5, context, layers=layers).double()
    for source, target in zip(theirs.transform.transforms, ours.layers, strict=True):
        copy_network(source.hyper, target.conditioner, 5, context, target.flip)
    x, given = torch.randn(100, 5).double(), torch.randn(100, context).double() if context else None
    assert (ours.log_prob(x, given) - theirs(given).log_prob(x)).abs().max() < 1e-6
    assert (ours.decode(x, given) - theirs(given).transform.inv(x)).abs().max() < 1e-6
    assert (ours.encode(x, given) - x).abs().mean() > 0.05
