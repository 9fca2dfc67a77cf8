"""What coupling and autoregressive layers share: a map whose parameters a conditioner gives."""

import math
from collections.abc import Callable
from typing import Annotated

from torch import Tensor

from flowzoo.flow.contracts import Conditioner, Layer, Map, Shape
from flowzoo.registry import Component

MakeMap = Annotated[Callable[..., Map], Component("map")]
MakeConditioner = Annotated[Callable[..., Conditioner], Component("conditioner")]


class Conditioned(Layer):
    """A subclass calls `assemble` and says, in `split`, what is seen and what is changed."""

    def assemble(
        self, seen: Shape, changed: Shape, context: int, map: MakeMap, conditioner: MakeConditioner
    ) -> None:
        self.map = map(math.prod(changed))
        self.conditioner = conditioner(seen, changed, self.map.params, context)
        self.conditioner.attach(self.map)
        temporary = math.prod(changed) * self.map.footprint
        self.footprint = max(self.features, self.conditioner.footprint, temporary)

    @property
    def inverse_footprint(self) -> int:
        return self.footprint

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The conditioner's input, and the map's, (rows, n)."""
        raise NotImplementedError

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        seen, changed = self.split(x)
        self.conditioner.initialize(seen, context)
        self.map.initialize(changed, context)

    def finish(self, x: Tensor, context: Tensor | None) -> None:
        seen, changed = self.split(x)
        self.map.finish(changed, self.conditioner.flat(seen, context))
