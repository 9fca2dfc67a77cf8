"""Refusing a model that is too large before its memory is allocated.

A dry run on torch's meta device would do this too, but it imports the compiler: 1.4 s per load.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from flowzoo.errors import FlowzooError

_BY_SHAPE = {torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.randperm}


def _values(function: Callable[..., Any], args: tuple[Any, ...]) -> int:
    """How many values a call is about to allocate, if it makes a tensor from a size."""
    if args and (function in _BY_SHAPE or function is torch.full):
        return math.prod(args if isinstance(args[0], int) else args[0])
    return args[0] ** 2 if args and function is torch.eye else 0


class allocation_limit(TorchFunctionMode):
    """Inside this block, tensors made from a size may hold `limit` values in all."""

    def __init__(self, limit: int, message: str) -> None:
        super().__init__()
        self.left, self.message = limit, message

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        self.left -= _values(func, args)
        if self.left < 0:
            raise FlowzooError(self.message)
        return func(*args, **(kwargs or {}))
