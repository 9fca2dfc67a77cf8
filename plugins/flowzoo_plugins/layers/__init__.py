"""Bijections."""

from flowzoo import Autoregressive, Coupling, hookimpl
from flowzoo_plugins.layers.actnorm import ActNorm
from flowzoo_plugins.layers.any_order.layer import AnyOrder
from flowzoo_plugins.layers.asinh import Asinh
from flowzoo_plugins.layers.box.layer import InBox
from flowzoo_plugins.layers.ensemble.layer import Ensemble
from flowzoo_plugins.layers.logit import Logit
from flowzoo_plugins.layers.lu import Conv1x1, LULinear
from flowzoo_plugins.layers.multiscale import MultiScale
from flowzoo_plugins.layers.permute import Permute
from flowzoo_plugins.layers.rescale import Standardize, UnitBall
from flowzoo_plugins.layers.scale import Scale
from flowzoo_plugins.layers.squeeze import Squeeze
from flowzoo_plugins.layers.tails import SoftTails
from flowzoo_plugins.layers.triangular import Triangular
from flowzoo_plugins.layers.whiten import ZCA, Cholesky


@hookimpl
def flowzoo_layers() -> dict[str, type]:
    return {
        "coupling": Coupling,
        "autoregressive": Autoregressive,
        "any-order": AnyOrder,
        "ensemble": Ensemble,
        "scale": Scale,
        "permute": Permute,
        "asinh": Asinh,
        "soft-tails": SoftTails,
        "standardize": Standardize,
        "unit-ball": UnitBall,
        "box": InBox,
        "cholesky": Cholesky,
        "zca": ZCA,
        "triangular": Triangular,
        "actnorm": ActNorm,
        "lu-linear": LULinear,
        "conv-1x1": Conv1x1,
        "logit": Logit,
        "squeeze": Squeeze,
        "multi-scale": MultiScale,
    }
