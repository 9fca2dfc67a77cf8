"""Elementwise increasing functions."""

from flowzoo import hookimpl
from flowzoo_plugins.maps.affine import Shift
from flowzoo_plugins.maps.constrained_net import ConstrainedNet
from flowzoo_plugins.maps.constrained_units import ConstrainedUnits
from flowzoo_plugins.maps.integrated_knots import IntegratedKnots
from flowzoo_plugins.maps.integrated_net import IntegratedNet


@hookimpl
def flowzoo_maps() -> dict[str, type]:
    return {
        "shift": Shift,
        "constrained-net": ConstrainedNet,
        "constrained-units": ConstrainedUnits,
        "integrated-net": IntegratedNet,
        "integrated-knots": IntegratedKnots,
    }
