"""The density of rows with circular values: a sum over the ways to unroll each row."""

import torch
from torch import Tensor


def summed(log_probs: Tensor, owner: Tensor, rows: int) -> Tensor:
    """For each of `rows`, the logarithm of the summed probabilities that it is the `owner` of."""
    finite = log_probs.detach().nan_to_num(0, 0, -torch.inf)
    peak = finite.new_zeros(rows).scatter_reduce(0, owner, finite, "amax", include_self=False)
    peak = peak.nan_to_num(neginf=0)
    return peak + torch.zeros_like(peak).index_add(0, owner, (log_probs - peak[owner]).exp()).log()
