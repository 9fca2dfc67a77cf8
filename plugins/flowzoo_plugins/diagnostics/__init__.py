"""Measurements for a run's history, and pictures for its folder."""

from flowzoo import hookimpl
from flowzoo_plugins.diagnostics.laziness import LinearGap, PseudoGap, WeightDistance
from flowzoo_plugins.diagnostics.spectrum import Spectrum


@hookimpl
def flowzoo_diagnostics() -> dict[str, type]:
    return {
        "weight_distance": WeightDistance,
        "pseudo_gap": PseudoGap,
        "linear_gap": LinearGap,
        "spectrum": Spectrum,
    }
