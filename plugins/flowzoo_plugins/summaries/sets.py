"""A summary for observations whose order means nothing."""

import torch
from torch import Tensor, nn

from flowzoo import Count, Summary
from flowzoo_plugins.summaries.residual import Blocks, Residual

LEAST_VARIANCE, MOST_CORRELATION, LEAST_SCALE = 1e-10, 0.9999, 1e-3


class SetSummary(Summary):
    """The same for any order of the observations: their moments, and the mean of a network.

    The moments are each value's mean and log-spread, and each pair's correlation. The network
    sees each observation, also as standardized by those. Zaheer et al. (2017), arXiv 1703.06114.

    Args:
        features, context: as in `Summary`.
        values: how many numbers each observation has. They stand side by side: x1, y1, x2, y2, ...
        size: how many values it gives besides the moments.
        width, blocks: units and residual blocks of the network after the mean.
        units: of the network that each observation passes through.

    Example:
        >>> summary, points = SetSummary(3, 8, values=2), torch.randn(5, 4, 2)
        >>> first, second = summary(points.flatten(1)), summary(points.flip(1).flatten(1))
        >>> torch.allclose(first, second, atol=1e-3)
        True
    """

    values: int
    center: Tensor
    scale: Tensor
    pairs: Tensor

    def __init__(
        self,
        features: int,
        context: int,
        values: Count = 1,
        size: Count = 16,
        width: Count = 64,
        blocks: Blocks = 1,
        units: Count = 32,
    ) -> None:
        super().__init__(features, context)
        self.register_buffer("pairs", torch.triu_indices(values, values, 1), persistent=False)
        moments = 2 * values + self.pairs.shape[1]
        self.register_buffer("center", torch.zeros(moments))
        self.register_buffer("scale", torch.ones(moments))
        self.each = nn.Sequential(nn.Linear(2 * values, units), nn.SiLU())
        self.net = Residual(moments + units, size, width, blocks)
        self.values, self.size = values, moments + size
        self.footprint = max(2 * context, context // values * units, width, values**2)

    def _moments(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """Also returns each observation beside its standardized self."""
        x = context.unflatten(1, (-1, self.values))
        mean = x.mean(1, keepdim=True)
        spread = ((x - mean).square().mean(1, keepdim=True) + LEAST_VARIANCE).sqrt()
        z = (x - mean) / spread
        correlations = (z.mT @ z)[:, self.pairs[0], self.pairs[1]] / x.shape[1]
        moments = [mean[:, 0], spread[:, 0].log(), (MOST_CORRELATION * correlations).atanh()]
        return torch.cat(moments, 1), torch.cat([x, z], 2)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        assert context is not None
        moments = self._moments(context)[0]
        self.center.copy_(moments.mean(0))
        self.scale.copy_(moments.std(0, correction=0).clamp(min=LEAST_SCALE))

    def forward(self, context: Tensor) -> Tensor:
        moments, observations = self._moments(context)
        moments = (moments - self.center) / self.scale
        learned = self.net(torch.cat([moments, self.each(observations).mean(1)], 1))
        return torch.cat([moments, learned], 1)
