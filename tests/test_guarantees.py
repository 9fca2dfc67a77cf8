"""The contract checks, over every registered model and component."""

from itertools import product

import pytest
import torch

import flowzoo
from flowzoo import testing
from flowzoo.registry import entries


def names(kind):
    return [entry.name for entry in entries(kind)]


def small(model, shape, context=0, **knobs):
    torch.manual_seed(0)
    sizes = {"width": 16} | ({"members": 2} if model == "ensemble" else {})
    if model == "glow":
        sizes, shape = {"width": 8, "depth": 2}, (1, 2, shape) if isinstance(shape, int) else shape
    return testing.randomize(flowzoo.build(model, shape, context, **sizes | knobs))


STRUCTURE = {"map": "constrained-units", "conditioner": {"name": "masked-mlp", "width": 16}}
OPTIONS = {
    "coupling": STRUCTURE | {"conditioner": {"name": "mlp", "width": 16}},
    "autoregressive": STRUCTURE | {"flip": True},
    "ensemble": {"members": 2, "width": 8, "map": {"name": "logistic-mixture", "components": 2}},
    "permute": {"order": "random"},
    "integrated-net": {"width": 24},
    "constrained-net": {"width": 24},
    "mlp": {"width": 16},
    "conv": {"width": 8},
    "conv-residual": {"width": 8},
    "block-net": {"width": 8},
    "integrated-mlp": {"width": 8},
    "multi-scale": {"levels": 3, "layers": ["squeeze", "actnorm", "conv-1x1"]},
}
IMAGES_ONLY = {"conv", "conv-residual", "squeeze", "multi-scale", "glow"}
COMPONENTS = [
    (kind, name)
    for kind in ("layer", "map", "conditioner", "prior", "quadrature")
    for name in names(kind)
]
VARIANTS = [
    ("cnf-paper", {"positivity": "squaring"}),
    ("cnf-paper", {"init": "small", "train_outer": False}),
    ("cnf-paper", {"hidden_layers": 3}),
    ("cnf-paper", {"depth": 2}),
    ("unf-paper", {"hidden_layers": 2}),
    ("unf-paper", {"norm_input": True, "train_outer": True}),
    ("unf-paper", {"depth": 2}),
    ("nice-paper", {"whitening": ["cholesky", "triangular"]}),
]


def slow_marks(model, prior, features):
    """Integrating over the plane takes seconds. `test_model_with_context` takes each model there,
    and `test_component` each prior. On the line, all pairs meet."""
    quick = (
        features == 1
        or (features, prior) == (5, "normal")
        or (model, prior) == ("unf-paper", "exponential")
    )
    return [] if quick else [pytest.mark.thorough]


@pytest.mark.parametrize(
    ("model", "prior", "features"),
    [
        pytest.param(model, prior, features, marks=slow_marks(model, prior, features))
        for model, prior, features in product(names("model"), names("prior"), (1, 2, 5))
    ],
)
def test_model_with_prior(model, prior, features):
    testing.check_flow(small(model, features, prior=prior))


@pytest.mark.parametrize("model", names("model"))
def test_model_with_context(model):
    flow = small(model, 2, context=3)
    testing.check_flow(flow)
    x = flow.sample(1, torch.zeros(3))
    assert flow.log_prob(x, torch.zeros(3)) != flow.log_prob(x, torch.ones(3))


@pytest.mark.parametrize("model", names("model"))
def test_model_on_images(model):
    testing.check_flow(small(model, (3, 2, 2)))


@pytest.mark.parametrize("features", [1, pytest.param(2, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("model", names("model"))
def test_untrained_model(model, features):
    shape = (1, 2, features) if model in IMAGES_ONLY else features
    testing.check_flow(flowzoo.build(model, shape, width=16))


@pytest.mark.parametrize(("model", "knobs"), VARIANTS, ids=str)
def test_variant(model, knobs):
    testing.check_flow(small(model, 1, **knobs))
    testing.check_flow(small(model, 3, context=2, **knobs))


def shapes_for(name):
    return ((2, 4, 4),) if name in IMAGES_ONLY else (1, 2, 5)


@pytest.mark.parametrize(("kind", "name"), COMPONENTS)
def test_component(kind, name):
    spec = {"name": name, **OPTIONS.get(name, {})}
    testing.check_component(kind, spec, shapes_for(name), reload=False)


@pytest.mark.parametrize("map", names("map"))
def test_map_in_a_coupling(map):
    options = {"offset": True} if map == "integrated-net" else {}
    spec = {"name": "coupling", **OPTIONS["coupling"]}
    spec["map"] = {"name": map, **OPTIONS.get(map, {}), **options}
    testing.check_component("layer", spec, (5,), reload=False)


@pytest.mark.parametrize("shape", [(1, 4, 4), (1, 3, 3), (3, 3, 2)])
@pytest.mark.parametrize("model", ["glow", "realnvp"])
def test_image_model_of_any_size(model, shape):
    testing.check_flow(small(model, shape, context=2, depth=2, levels=3))


@pytest.mark.parametrize("mask", ["odd-even", "channels", "checkerboard", "auto"])
@pytest.mark.parametrize("flip", [False, True])
def test_coupling_masks(mask, flip):
    spec = {"name": "coupling", "mask": mask, "flip": flip, **OPTIONS["coupling"]}
    testing.check_component("layer", spec, (3, (3, 3, 2)), reload=False)


def test_everything_loads_in_a_new_process():
    flows = [small(model, 3, prior=prior) for model in names("model") for prior in names("prior")]
    flows += [small(model, 3, context=2, **knobs) for model, knobs in VARIANTS]
    flows += [small("nice", (1, 4, 4)), small("unf", 2).double()]
    for kind, name in COMPONENTS:
        spec = {"name": name, **OPTIONS.get(name, {})}
        flows.append(testing.flow_around(kind, spec, shapes_for(name)[-1]))
    testing.check_reload(*flows)
