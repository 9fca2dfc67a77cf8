"""Uniform noise that depends on a row's values and on nothing else."""

import math

import torch
from torch import Tensor

# The constants of SplitMix64 (Steele, Lea and Flood 2014), as signed integers.
_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)
_FIRST = 0xBF58476D1CE4E5B9 - (1 << 64)
_SECOND = 0x94D049BB133111EB - (1 << 64)


def _shifted(bits: Tensor, by: int) -> Tensor:
    """A logical right shift; torch's keeps the sign."""
    return (bits >> by) & ((1 << (64 - by)) - 1)


def _mix(bits: Tensor) -> Tensor:
    bits = (bits ^ _shifted(bits, 30)) * _FIRST
    bits = (bits ^ _shifted(bits, 27)) * _SECOND
    return bits ^ _shifted(bits, 31)


def keyed_noise(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """float32 noise in (0, 1), (rows, *shape), for rows of integers."""

    def places(count: int) -> Tensor:
        return torch.arange(1, count + 1, device=values.device) * _GOLDEN

    flat = values.flatten(1).long()
    key = _mix(flat + places(flat.shape[1])).sum(1, keepdim=True)
    bits = _shifted(_mix(key + places(math.prod(shape))), 41)
    return ((bits + 0.5) / (1 << 23)).float().unflatten(1, shape)
