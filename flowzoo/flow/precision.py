"""Buffers that stay in float64 whatever the weights are cast to."""

from collections.abc import Callable
from typing import Self

from torch import Tensor, nn


class KeepsPrecision(nn.Module):
    """A module whose own buffers follow it to another device, but never to another dtype."""

    def __init__(self) -> None:
        super().__init__()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        before = dict(self.named_buffers(recurse=False))
        super()._apply(fn, recurse)
        for name, buffer in before.items():
            if getattr(self, name).dtype != buffer.dtype:
                setattr(self, name, buffer.to(getattr(self, name).device))
        return self
