"""One autoregressive layer whose conditional CDFs are the means of several networks'."""

from collections.abc import Callable
from typing import Annotated

from torch import Tensor

from flowzoo import Component, Count, Fraction, Map, Range, Shape
from flowzoo_plugins.layers.any_order.layer import DEFAULT_MAP, AnyOrder
from flowzoo_plugins.layers.ensemble.heads import MeanHeads
from flowzoo_plugins.layers.ensemble.members import Members


class Ensemble(AnyOrder):
    """`any-order` with several masked networks, each of which gives every column a distribution.

    A mean of CDFs is a CDF, so their mixture is still one layer with an exact density. The
    objective `ensemble` trains each member by itself, and the mixture is then unsure where they
    disagree (Lakshminarayanan, Pritzel and Blundell 2017, arXiv 1612.01474).

    Args:
        shape, context: the shape of a row, and how many values condition it.
        members: how many networks there are.
        waves: the sines through which each member also sees a value of the context.
        widening: of each member's distribution of a number. Members know their training rows
            better than new ones, and so are too sure.
        map, width, blocks, question_width, bins, dropout: as in `any-order`.

    Example:
        >>> import flowzoo, torch
        >>> flow = flowzoo.build("ensemble", 1, context=2, members=3)
        >>> x, given = torch.tensor([[0.5]]), torch.tensor([1.0, -1.0])
        >>> torch.allclose(flow.decode(flow.encode(x, given), given), x, atol=1e-4)
        True
    """

    heads: MeanHeads
    network: Members

    def __init__(
        self,
        shape: Shape,
        context: int = 0,
        members: Annotated[int, Range(1, 256)] = 8,
        waves: Annotated[int, Range(0, 64)] = 4,
        widening: Annotated[float, Range(1, 10)] = 1.0,
        map: Annotated[Callable[..., Map], Component("map")] = DEFAULT_MAP,  # type: ignore[assignment]
        width: Count = 48,
        blocks: Annotated[int, Range(0, 64)] = 2,
        question_width: Count = 64,
        bins: Annotated[int, Range(1, 256)] = 8,
        dropout: Fraction = 0.0,
    ) -> None:
        super().__init__(shape, context, map, width, blocks, question_width, bins, dropout)
        self.heads = MeanHeads(self.variables, self.heads.map, context, widening)
        sizes = self.inputs.sizes, self.heads.sizes
        self.network = Members(*sizes, context, width, blocks, dropout, members, waves)
        self.footprint = max(members * self.footprint, self.network.footprint)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        super().initialize(x, context)
        if self.network.waves is not None and context is not None:
            self.network.waves.initialize(context)

    def members_log_prob(self, x: Tensor, context: Tensor | None) -> Tensor:
        """`log_prob` under each member by itself, (members, rows)."""
        states, _, numbers, values = self._cells(x)
        return self.heads.members_log_prob(self._given(states, values, context), states, numbers)
