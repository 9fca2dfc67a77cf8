"""What training raises."""

from flowzoo import hookimpl
from flowzoo_plugins.objectives.any_order import AnyOrderLikelihood
from flowzoo_plugins.objectives.ensemble import EnsembleLikelihood
from flowzoo_plugins.objectives.likelihood import Likelihood
from flowzoo_plugins.objectives.reverse_kl import ReverseKL


@hookimpl
def flowzoo_objectives() -> dict[str, type]:
    return {
        "any-order": AnyOrderLikelihood,
        "ensemble": EnsembleLikelihood,
        "likelihood": Likelihood,
        "reverse-kl": ReverseKL,
    }
