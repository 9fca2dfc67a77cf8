"""The blocks below the diagonal of a block neural autoregressive flow."""

from collections.abc import Generator
from typing import Any

import torch
from torch import Tensor, nn

from flowzoo import FlowzooError, Map, MaskedConditioner, Shape
from flowzoo_plugins.conditioners.masked import Masked, Stream, clipped, input_ranks
from flowzoo_plugins.maps.block_net import BlockNet


class BlockLinear(MaskedConditioner):
    """For each layer of a `block-net` map: a linear function of the earlier coordinates' units.

    Together the two are one network whose weights are block lower triangular.
    De Cao, Aziz and Titov (2019), arXiv 1904.04676.

    Args:
        inputs, outputs, params, context: the sizes of its input and output, as in `Conditioner`.
    """

    differentiable_steps = True

    def __init__(self, inputs: Shape, outputs: Shape, params: int, context: int = 0) -> None:
        super().__init__(inputs, outputs, params, context)
        (self.features,), self.context = inputs, context

    def attach(self, map: Map) -> None:
        if not isinstance(map, BlockNet):
            raise FlowzooError("The block-linear conditioner goes with the block-net map.")
        self.maps = (map,)  # in a tuple, so that its weights are stored once
        coordinates = torch.arange(self.features)
        units = coordinates.repeat_interleave(map.units)
        self.first = Masked(input_ranks(self.features, self.context), units)
        self.rest = nn.ModuleList(Masked(units + 1, units) for _ in map.logs[1:])
        self.rest.append(Masked(units + 1, coordinates, zero=True))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        inputs = clipped(x, context)
        c = [self.first(inputs).unflatten(0, (self.features, -1))]
        h = inputs[self.context :, None]
        for i, layer in enumerate(self.rest):
            h = self.maps[0].activate(i, h, c[-1])
            c.append(layer(h.flatten(0, 1)).unflatten(0, (self.features, -1)))
        return torch.cat(c, 1).permute(2, 0, 1)

    def steps(self, like: Tensor, context: Tensor | None) -> Generator[Tensor, Tensor, None]:
        layers: list[Any] = [self.first, *self.rest]
        sizes = [layer.out_features // self.features for layer in layers]
        streams = [Stream(layer, like, size) for layer, size in zip(layers, sizes, strict=True)]
        streams[0].add(clipped(like[:, :0], context))
        for i in range(self.features):
            c = [stream.take(size) for stream, size in zip(streams, sizes, strict=True)]
            value = yield torch.cat(c).T[:, None]
            h = clipped(value)
            streams[0].add(h)
            for k, stream in enumerate(streams[1:]):
                h = self.maps[0].activate(k, h[None], c[k][None], slice(i, i + 1))[0]
                stream.add(h)
