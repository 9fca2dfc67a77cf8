"""A summary for a series."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from flowzoo import Count, Summary
from flowzoo_plugins.summaries.leading import Leading
from flowzoo_plugins.summaries.pitch import PADDING, Pitch
from flowzoo_plugins.summaries.residual import Blocks, Residual

STRIDE, KERNEL = 4, 8
LEAST_SPREAD, MOST_EMPHASIS = 1e-7, 4.0


class ConvSummary(Summary):
    """A residual network on a series' overall shape, its ends, and its texture at every scale.

    The shape is its leading principal components, which leave the noise out, and its spectrum's
    peak. Both are passed on too. The texture, such as that noise's level or its memory, is the mean
    over time of each layer of strided convolutions.

    Args:
        features, context: as in `Summary`.
        values: how many numbers each time step has. They stand side by side: x1, y1, x2, y2, ...
        size: how many values the network gives.
        width, blocks: its units, and its residual blocks.
        channels: of each convolution.
        components: how many principal components make up the shape.

    Example:
        >>> ConvSummary(2, 100, size=8, components=4)(torch.randn(5, 100)).shape
        torch.Size([5, 15])
    """

    values: int
    center: Tensor
    scale: Tensor
    emphasis: Tensor

    def __init__(
        self,
        features: int,
        context: int,
        values: Count = 1,
        size: Count = 16,
        width: Count = 32,
        blocks: Blocks = 3,
        channels: Count = 4,
        components: Count = 16,
    ) -> None:
        super().__init__(features, context)
        self.values, steps = values, context // values
        for name, start in {"center": 0.0, "scale": 1.0, "emphasis": 1.0}.items():
            self.register_buffer(name, torch.full((context,), start))
        self.leading, self.pitch = Leading(context, components), Pitch(values)
        shape = self.leading.size + self.pitch.size
        # Linear layers on windows, since the optimizers treat those as matrices.
        self.convolutions = nn.ModuleList([nn.Linear(KERNEL * values, channels)])
        while (steps := steps // STRIDE) >= 2 * KERNEL:
            self.convolutions.append(nn.Linear(KERNEL * channels, channels))
        inputs = shape + 2 * values + len(self.convolutions) * channels
        self.net, self.size = Residual(inputs, size, width, blocks), shape + size
        self.footprint = max(PADDING * context, context // values * channels, width)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        assert context is not None
        self.center.copy_(context.mean(0))
        spread = context.std(0, correction=0)
        self.scale.copy_(spread.where(spread > LEAST_SPREAD, 1))
        # Where a signal has died away, its noise must not count as much as the signal elsewhere.
        self.emphasis.copy_((spread / self.scale.median()).clamp(1 / MOST_EMPHASIS, MOST_EMPHASIS))
        weighted = (context - self.center) / self.scale * self.emphasis
        self.leading.initialize(weighted)
        self.pitch.initialize(weighted.unflatten(1, (-1, self.values)))

    def forward(self, context: Tensor) -> Tensor:
        context = (context - self.center) / self.scale
        series, weighted = context.unflatten(1, (-1, self.values)), context * self.emphasis
        shape = torch.cat([self.leading(weighted), self.pitch(weighted.view_as(series))], 1)
        parts = [shape, series[:, 0], series[:, -1]]
        for convolution in self.convolutions:
            series = silu(convolution(_windows(series)))
            parts.append(series.mean(1))
        return torch.cat([shape, self.net(torch.cat(parts, 1))], 1)


def _windows(series: Tensor) -> Tensor:
    """Overlapping stretches of `KERNEL` steps, each flat. The last is filled up with zeros."""
    missing = max(KERNEL - series.shape[1], -series.shape[1] % STRIDE)
    blocks = pad(series, (0, 0, 0, missing)).unflatten(1, (-1, STRIDE)).flatten(2)
    return torch.cat([blocks[:, :-1], blocks[:, 1:]], 2)
