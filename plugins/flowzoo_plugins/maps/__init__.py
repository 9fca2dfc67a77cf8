"""Elementwise increasing functions."""

from flowzoo import hookimpl
from flowzoo_plugins.maps.affine import Affine, Shift
from flowzoo_plugins.maps.block_net import BlockNet
from flowzoo_plugins.maps.constrained_net import ConstrainedNet
from flowzoo_plugins.maps.constrained_units import ConstrainedUnits
from flowzoo_plugins.maps.integrated_knots import IntegratedKnots
from flowzoo_plugins.maps.integrated_mlp import IntegratedMLP
from flowzoo_plugins.maps.integrated_net import IntegratedNet
from flowzoo_plugins.maps.logistic_mixture import LogisticMixture
from flowzoo_plugins.maps.spline import Spline


@hookimpl
def flowzoo_maps() -> dict[str, type]:
    return {
        "shift": Shift,
        "affine": Affine,
        "spline": Spline,
        "constrained-net": ConstrainedNet,
        "constrained-units": ConstrainedUnits,
        "integrated-net": IntegratedNet,
        "integrated-knots": IntegratedKnots,
        "integrated-mlp": IntegratedMLP,
        "logistic-mixture": LogisticMixture,
        "block-net": BlockNet,
    }
