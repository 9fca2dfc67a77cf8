"""Layers one after another: the body of a flow, and of a layer that holds layers."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal

import torch
from torch import Tensor, nn
from torch.distributions import constraints

from flowzoo.flow.contracts import Layer, Shape
from flowzoo.flow.support import joins
from flowzoo.registry import Component

MakeLayers = Annotated[list[Callable[..., Layer]], Component("layer")]

CHUNK_VALUES = {"cpu": 1 << 20}
CHUNK_VALUES_ELSEWHERE = 1 << 26
# Each chunk reads all the weights, so very many of them get up to four times the rows.
MANY_WEIGHTS, MOST_ROW_FACTOR = 1 << 21, 4


def rows_at_once(footprint: int, device: torch.device) -> int:
    return max(1, CHUNK_VALUES.get(device.type, CHUNK_VALUES_ELSEWHERE) // footprint)


def made(layers: Iterable[Callable[..., Layer]], shape: Shape, context: int) -> list[Layer]:
    """Each layer built for the output of the one before."""
    built: list[Layer] = []
    for make in layers:
        built.append(make(built[-1].output_shape if built else shape, context))
    return built


class Chain(nn.ModuleList):
    """Layers in turn, whose log-determinants add up.

    After a layer whose range is not the whole line, it adds one that maps that range onto the line.

    Args:
        shape: of one input row.
        layers: each built for the output of the one before.
        codomain: the range that the last output is taken onto.
    """

    def __init__(
        self,
        shape: Shape,
        layers: Iterable[Layer],
        codomain: constraints.Constraint = constraints.real,
    ) -> None:
        joined: list[Layer] = []
        reached: constraints.Constraint = constraints.real
        for layer in layers:
            joined += [*joins(shape, reached, constraints.real), layer]
            shape, reached = layer.output_shape, layer.codomain
        super().__init__(joined + joins(shape, reached, codomain))
        self.output_shape = shape
        self.footprint = max([torch.Size(shape).numel(), *(layer.footprint for layer in self)])
        weights = max((weight.numel() for weight in self.parameters()), default=0)
        factor = min(1 + weights // MANY_WEIGHTS, MOST_ROW_FACTOR)
        self.footprint = math.ceil(self.footprint / factor)
        self.inverse_footprint = max([1, *(layer.inverse_footprint for layer in self)])

    @classmethod
    def of(cls, layers: MakeLayers, shape: Shape, context: int = 0) -> "Chain":
        """The chain of the `layers` that an option names, for this `shape` and `context`."""
        return cls(shape, made(layers, shape, context))

    def __iter__(self) -> Iterator[Layer]:
        return super().__iter__()  # type: ignore[return-value]

    def __getitem__(self, index: int | slice) -> nn.Module:  # type: ignore[override]
        layers = list(self)
        return nn.ModuleList(layers[index]) if isinstance(index, slice) else layers[index]

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        total = x.new_zeros(len(x))
        for layer in self:
            x, log_det = layer(x, context)
            total = total + log_det
        return x, total

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        total = y.new_zeros(len(y))
        for layer in list(self)[::-1]:
            y, log_det = layer.inverse(y, context)
            total = total + log_det
        return y, total

    @property
    def sample_rows(self) -> float:
        return max((layer.sample_rows for layer in self), default=0)

    def visit(
        self,
        step: Literal["initialize", "finish"],
        x: Tensor,
        context: Tensor | None,
        keep: float = 0,
    ) -> Tensor:
        """Call that method of each layer on its own input, with as many rows as it can use.

        Returns the last output, for the first `keep` rows.
        """
        wanted = [*(layer.sample_rows if step == "initialize" else len(x) for layer in self), keep]
        for i, layer in enumerate(self):
            limit, after = (int(min(max(wanted[k:]), len(x))) for k in (i, i + 1))
            getattr(layer, step)(x[:limit], cut(context, 0, limit))
            if not after:
                break
            context = cut(context, 0, after)
            x = _in_chunks(layer, x[:after], context)
        return x[: int(min(keep, len(x)))]


def _in_chunks(layer: Layer, x: Tensor, context: Tensor | None) -> Tensor:
    """The layer's output, in bounded memory."""
    size = rows_at_once(layer.footprint, x.device)
    starts = range(0, len(x), size)
    return torch.cat([layer(x[i : i + size], cut(context, i, i + size))[0] for i in starts])


def cut(context: Tensor | None, start: int, stop: int) -> Tensor | None:
    return None if context is None else context[start:stop]
