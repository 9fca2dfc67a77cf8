"""The coupling structure, over any map and any conditioner."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.distributions import constraints

from flowzoo.errors import FlowzooError
from flowzoo.flow.contracts import Shape
from flowzoo.flow.structure import Conditioned, MakeConditioner, MakeMap


class Coupling(Conditioned):
    """y₁ = x₁ and y₂ = map(x₂; conditioner(x₁)) (Dinh, Krueger and Bengio 2014).

    A single value is always the part that changes.

    Args:
        shape, context: as in `Layer`.
        map: changes x₂. Its range must be the whole line.
        conditioner: gives the map's parameters from x₁ and the context.
        mask: splits the values into odd and even ones, the channels into two halves, or the pixels
            into the colours of a checkerboard. "auto" takes the channels if there are several.
        flip: swaps the roles of the two parts.
    """

    kept: Tensor | None

    def __init__(
        self,
        shape: Shape,
        context: int = 0,
        *,
        map: MakeMap,
        conditioner: MakeConditioner,
        mask: Literal["odd-even", "channels", "checkerboard", "auto"] = "odd-even",
        flip: bool = False,
    ) -> None:
        super().__init__(shape, context)
        if mask == "auto":
            mask = "channels" if len(shape) == 3 and shape[0] > 1 else "checkerboard"
        board = mask == "checkerboard" and len(shape) == 3
        self.view = self.shape if board or mask == "channels" else (self.features,)
        size, rest, kept = self.view[0], self.view[1:], None
        if board:
            # Both parts keep the image's shape, and each ignores the other's pixels.
            parts = [slice(0, size, 1)] * 2
            kept = (torch.arange(rest[0])[:, None] + torch.arange(rest[1])) % 2 == flip
        elif mask == "channels":
            parts = [slice(0, (size + 1) // 2, 1), slice((size + 1) // 2, size, 1)]
        else:
            parts = [slice(0, size, 2), slice(1, size, 2)]
        self.register_buffer("kept", kept, persistent=False)
        self.seen, self.changed = parts[::-1] if flip or size == 1 else parts
        seen, changed = ((len(range(size)[part]), *rest) for part in (self.seen, self.changed))
        self.assemble(seen, changed, context, map, conditioner)
        if self.map.codomain is not constraints.real:
            raise FlowzooError("A coupling layer needs a map onto the whole line.")

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.reshape(len(x), *self.view)
        seen = x[:, self.seen] if self.kept is None else x * self.kept
        return seen, x[:, self.changed].flatten(1)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._change(self.map, x, context)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._change(self.map.inverse, y, context)

    def _change(
        self, apply: Callable[..., tuple[Tensor, Tensor]], x: Tensor, context: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        seen, changed = self.split(x)
        changed, log_slope = apply(changed, self.conditioner.flat(seen, context))
        changed = changed.unflatten(1, self.conditioner.outputs)
        if self.kept is not None:
            log_slope = log_slope.reshape(x.shape) * ~self.kept
            return torch.where(self.kept, x, changed), log_slope.flatten(1).sum(1)
        at = self.changed
        y = x.reshape(len(x), *self.view).slice_scatter(changed, 1, at.start, at.stop, at.step)
        return y.reshape(x.shape), log_slope.sum(1)
