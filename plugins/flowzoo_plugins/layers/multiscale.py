"""The multi-scale architecture of RealNVP."""

from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from flowzoo import Chain, Layer, MakeLayers, Range, Shape


class MultiScale(Layer):
    """`layers`, `levels` times. After each level, the second half of the channels is final.

    (hₗ, zₗ) = fₗ(hₗ₋₁) from h₀ = x, and the last level keeps no h. The output is (z₁, z₂, …), flat.
    Dinh, Sohl-Dickstein and Bengio (2017), arXiv 1605.08803.

    Args:
        shape, context: the shape of a row, and how many values condition it.
        layers: the layers of one level, fₗ. Each level has weights of its own.
        levels: how many there are.
    """

    def __init__(
        self,
        shape: Shape,
        context: int = 0,
        *,
        layers: MakeLayers,
        levels: Annotated[int, Range(1, 8)] = 2,
    ) -> None:
        super().__init__(shape, context)
        self.chains: list[Chain] = []
        self.kept: list[int] = []  # how many channels go on to the next level
        for level in range(levels):
            self.chains.append(Chain.of(layers, shape, context))
            channels, *rest = self.chains[-1].output_shape
            self.kept.append(0 if level == levels - 1 else (channels + 1) // 2)
            shape = (self.kept[-1], *rest)
        self.levels = nn.ModuleList(self.chains)
        self.output_shape = (self.features,)
        self.footprint = max(chain.footprint for chain in self.chains)
        self.sample_rows = self.chains[0].sample_rows

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        final, total = [], x.new_zeros(len(x))
        for chain, kept in zip(self.chains, self.kept, strict=True):
            y, log_det = chain(x, context)
            x, rest = y.split([kept, y.shape[1] - kept], 1)
            final.append(rest.flatten(1))
            total = total + log_det
        return torch.cat(final, 1), total

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x, end, total = y[:, :0], self.features, y.new_zeros(len(y))
        for chain in self.chains[::-1]:
            start = self.features - torch.Size(chain.output_shape).numel()
            whole = torch.cat([x.flatten(1), y[:, start:end]], 1)
            x, log_det = chain.inverse(whole.unflatten(1, chain.output_shape), context)
            end, total = start, total + log_det
        return x, total

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        self._visit("initialize", x, context)

    def finish(self, x: Tensor, context: Tensor | None) -> None:
        self._visit("finish", x, context)

    def _visit(
        self, step: Literal["initialize", "finish"], x: Tensor, context: Tensor | None
    ) -> None:
        for chain, kept in zip(self.chains, self.kept, strict=True):
            x = chain.visit(step, x, context, keep=len(x) if kept else 0)[:, :kept]
