"""The shift, and the conditional scaling that the practical maps start with."""

import torch
from torch import Tensor

from flowzoo import ALL, Map


class Shift(Map):
    """y = x + m, the additive map of NICE."""

    params = 1

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        return x + params.squeeze(-1), torch.zeros_like(x)

    def inverse(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        return y - params.squeeze(-1), torch.zeros_like(y)


def bounded(raw: Tensor, limit: float) -> Tensor:
    """The identity near zero, and always inside ±limit. Keeps a log-slope from running away."""
    return raw / (1 + raw.abs() / limit)


def rows_last(x: Tensor, params: Tensor) -> tuple[Tensor, Tensor]:
    """x as (n, rows) and params as (params, n, rows): a CPU vectorizes only the last axis."""
    return x.T.contiguous(), params.permute(2, 1, 0).contiguous()
