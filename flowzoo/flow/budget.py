"""Refusing a model that is too large before its memory is allocated.

A dry run on torch's meta device would do this too, but it imports the compiler: 1.4 s per load.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from flowzoo.errors import FlowzooError

_BY_SHAPE = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.randperm}


def check_declared(
    codec: dict[str, Any], stored: Iterable[torch.Tensor], limit: int, message: str
) -> None:
    """Bound the two sizes that every codec has, from which it may make more than tensors.

    Each value of a context has its scaling stored, so some tensor is at least as long.
    """
    longest = max((side for tensor in stored if tensor.numel() for side in tensor.shape), default=0)
    values = math.prod(map(float, codec.get("shape", ())))
    if codec.get("context", 0) > longest or values > limit:
        raise FlowzooError(message)


def _values(function: Callable[..., Any], args: tuple[Any, ...]) -> float:
    """How many values a call is about to allocate, if it makes a tensor from a size."""
    if not args:
        return 0
    if function in _BY_SHAPE or function is torch.full:
        return abs(math.prod(args if isinstance(args[0], int) else args[0]))
    if function is torch.arange:
        start, end, step = (*args, 1)[:3] if len(args) > 1 else (0, args[0], 1)
        return abs(float((end - start) / step))
    if function is torch.linspace:
        return args[2] if len(args) > 2 else 0
    return args[0] ** 2 if function in (torch.eye, torch.tril_indices, torch.triu_indices) else 0


class allocation_limit(TorchFunctionMode):
    """Inside this block, tensors made from a size may hold `limit` values in all."""

    def __init__(self, limit: int, message: str) -> None:
        super().__init__()
        self.left, self.message = float(limit), message

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self.left -= _values(func, args)
        if self.left < 0:
            raise FlowzooError(self.message)
        return func(*args, **(kwargs or {}))
