"""A soft bound, for the logarithms that a conditioner gives."""

import math

from torch import Tensor

THOUSANDFOLD = math.log(1000)


def bounded(raw: Tensor, limit: float) -> Tensor:
    """raw / (1 + |raw| / limit): the identity near zero, and always inside ±limit.

    It keeps a log-slope from running away.

    Args:
        raw: any values.
        limit: the bound, above zero.
    """
    return raw / raw.new_ones(()).add(raw.abs(), alpha=1 / limit)
