"""The order of axes in which the maps compute."""

from torch import Tensor


def rows_last(x: Tensor, params: Tensor) -> tuple[Tensor, Tensor]:
    """x as (n, rows) and params as (params, n, rows): a CPU vectorizes only the last axis.

    Args:
        x: (rows, n).
        params: (rows, n, params).
    """
    return x.T.contiguous(), params.permute(2, 1, 0).contiguous()
