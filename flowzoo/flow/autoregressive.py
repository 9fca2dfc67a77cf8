"""The autoregressive structure, over any map and any masked conditioner."""

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.contracts import LIGHT_LAYER_ROOM, MaskedConditioner, Shape
from flowzoo.flow.structure import Conditioned, MakeConditioner, MakeMap

LEAST_FOOTPRINT, STEPPING_ROOM = 128, 64


class Autoregressive(Conditioned):
    """yᵢ = map(xᵢ; conditioner(x₁, …, xᵢ₋₁)) (Papamakarios, Pavlakou and Murray 2017).

    Args:
        shape, context: as in `Layer`.
        map: changes each coordinate. The layer's range is the map's.
        conditioner: a masked one, which gives the map's parameters from the earlier coordinates and
            the context.
        flip: takes the coordinates last to first.
    """

    conditioner: MaskedConditioner

    def __init__(
        self,
        shape: Shape,
        context: int = 0,
        *,
        map: MakeMap,
        conditioner: MakeConditioner,
        flip: bool = False,
    ) -> None:
        super().__init__(shape, context)
        self.flip = flip
        self.assemble((self.features,), (self.features,), context, map, conditioner)
        if not isinstance(self.conditioner, MaskedConditioner):
            raise FlowzooError(
                "An autoregressive layer needs a masked conditioner, such as 'masked-mlp'."
            )
        self.codomain = self.map.codomain

    @property
    def inverse_footprint(self) -> int:
        """A conditioner that steps gives one coordinate's parameters at a time."""
        if type(self.conditioner).steps is MaskedConditioner.steps:
            return self.footprint
        shares = self.features // LIGHT_LAYER_ROOM, self.footprint // STEPPING_ROOM
        return max(LEAST_FOOTPRINT, *shares, self.map.params, self.map.footprint)

    def _ordered(self, x: Tensor) -> Tensor:
        return x.flatten(1).flip(1) if self.flip else x.flatten(1)

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self._ordered(x)
        return x, x

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        ordered = self._ordered(x)
        y, log_slope = self.map(ordered, self.conditioner.flat(ordered, context))
        return self._ordered(y).reshape(x.shape), log_slope.sum(1)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        ordered = self._ordered(y)
        # The compiler mistraces generators, so it too gets a whole pass for each coordinate.
        plain = torch.is_grad_enabled() and not self.conditioner.differentiable_steps
        plain = plain or torch.compiler.is_compiling()
        steps = None if plain else self.conditioner.steps(ordered, context)
        columns: list[Tensor] = []
        log_slopes = []
        for i, column in enumerate(ordered.T.contiguous().unbind()):
            if steps is None:
                params = self.conditioner.params_after(columns, ordered, context)
            else:
                params = steps.send(columns[-1]) if columns else next(steps)
            value, log_slope = self.map.inverse(column[:, None], params, slice(i, i + 1))
            columns.append(value)
            log_slopes.append(log_slope.T)
        # Joined with the rows last, which copies whole blocks.
        x = torch.cat([column.T for column in columns]).T
        return self._ordered(x).contiguous().view(y.shape), torch.cat(log_slopes).sum(0)
