"""Rounding what a model stores of its data, so that it is no row's own value."""

import torch
from torch import Tensor

DIGITS = 2


def coarse(values: Tensor, spread: Tensor | None = None) -> Tensor:
    """The values rounded to about a hundredth of their spread.

    Args:
        values: such as medians or quantiles of the training rows.
        spread: of the rows around each value. The default is the value's own size.
    """
    size = (values if spread is None else spread).abs()
    unit = 10 ** (size.where(size > 0, 1).log10().floor() - DIGITS + 1) / 2
    return torch.round(values / unit) * unit
