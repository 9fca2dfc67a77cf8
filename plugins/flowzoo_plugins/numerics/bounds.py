"""A soft bound, for the logarithms that a conditioner gives."""

import math

from torch import Tensor

THOUSANDFOLD = math.log(1000)


def bounded(raw: Tensor, limit: float) -> Tensor:
    """The identity near zero, and always inside ±limit. Keeps a log-slope from running away."""
    return raw / raw.new_ones(()).add(raw.abs(), alpha=1 / limit)
