"""Importance weights, given as logarithms."""

import math

import torch
from torch import Tensor

BISECTIONS = 16
LEAST_LOG_POWER = -80.0


def effective_size(log_w: Tensor) -> Tensor:
    """(Σ w)² / Σ w², along the last axis."""
    return log_w.softmax(-1).square().sum(-1).reciprocal()


def log_mean(log_w: Tensor) -> tuple[float, float]:
    """The logarithm of the mean weight, and its standard error."""
    variance = 1 / float(effective_size(log_w).nan_to_num(1)) - 1 / len(log_w)
    return float(log_w.logsumexp(0)) - math.log(len(log_w)), math.sqrt(max(0, variance))


def bearable_power(log_w: Tensor, share: float) -> Tensor:
    """The largest power, up to 1, at which `share` of the weights above zero stay effective.

    There is one for each row of weights: (..., 1).
    """
    wanted = share * log_w.isfinite().sum(-1)
    low, high = torch.full_like(log_w[..., 0], LEAST_LOG_POWER), torch.zeros_like(log_w[..., 0])
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        bearable = effective_size(middle.exp()[..., None] * log_w) >= wanted
        low, high = middle.where(bearable, low), high.where(bearable, middle)
    return torch.where(high == 0, 1, low.exp())[..., None]


def resample(log_w: Tensor, count: int) -> Tensor:
    """`count` indices in random order, each within one of as often as its weight says."""
    ends = log_w.softmax(0).cumsum(0)
    marks = (torch.randperm(count) + torch.rand((), dtype=ends.dtype)) / count
    return torch.searchsorted(ends, marks * ends[-1])
