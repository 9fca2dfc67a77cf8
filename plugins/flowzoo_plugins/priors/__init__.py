"""Distributions of the latent values."""

from flowzoo import hookimpl
from flowzoo_plugins.priors.factorial import Exponential, Logistic, Normal, StudentT
from flowzoo_plugins.priors.learned import ConditionalNormal, Mixture


@hookimpl
def flowzoo_priors() -> dict[str, type]:
    return {
        "normal": Normal,
        "logistic": Logistic,
        "exponential": Exponential,
        "student-t": StudentT,
        "conditional-normal": ConditionalNormal,
        "mixture": Mixture,
    }
