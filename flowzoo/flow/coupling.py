"""The coupling structure, over any map and any conditioner."""

from collections.abc import Callable
from typing import Literal

from torch import Tensor
from torch.distributions import constraints

from flowzoo.errors import FlowzooError
from flowzoo.flow.contracts import Shape
from flowzoo.flow.structure import Conditioned, MakeConditioner, MakeMap


class Coupling(Conditioned):
    """y₁ = x₁ and y₂ = map(x₂; conditioner(x₁)) (Dinh, Krueger and Bengio 2014).

    `mask` splits the values into odd and even ones, or the channels into two halves. `flip`
    swaps the roles of the two parts. A single value is always the part that changes.
    """

    def __init__(
        self,
        shape: Shape,
        context: int = 0,
        *,
        map: MakeMap,
        conditioner: MakeConditioner,
        mask: Literal["odd-even", "channels"] = "odd-even",
        flip: bool = False,
    ) -> None:
        super().__init__(shape, context)
        self.view = (self.features,) if mask == "odd-even" else self.shape
        size, rest = self.view[0], self.view[1:]
        if mask == "odd-even":
            parts = [slice(0, size, 2), slice(1, size, 2)]
        else:
            parts = [slice(0, (size + 1) // 2, 1), slice((size + 1) // 2, size, 1)]
        self.seen, self.changed = parts[::-1] if flip or size == 1 else parts
        seen, changed = ((len(range(size)[part]), *rest) for part in (self.seen, self.changed))
        self.assemble(seen, changed, context, map, conditioner)
        if self.map.codomain is not constraints.real:
            raise FlowzooError("A coupling layer needs a map onto the whole line.")

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.reshape(len(x), *self.view)
        return x[:, self.seen], x[:, self.changed].flatten(1)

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
        at = self.changed
        y = x.reshape(len(x), *self.view).slice_scatter(changed, 1, at.start, at.stop, at.step)
        return y.reshape(x.shape), log_slope.sum(1)
