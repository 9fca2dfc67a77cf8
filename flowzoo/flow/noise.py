"""Uniform noise that depends on a row's values and on nothing else."""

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


def keyed_noise(values: Tensor) -> Tensor:
    """float32 noise in (0, 1), shaped like the integer rows `values`."""
    flat = values.flatten(1).long()
    places = torch.arange(1, flat.shape[1] + 1, device=flat.device) * _GOLDEN
    key = _mix(flat + places).sum(1, keepdim=True)
    return ((_shifted(_mix(key + places), 41) + 0.5) / (1 << 23)).float().reshape(values.shape)
