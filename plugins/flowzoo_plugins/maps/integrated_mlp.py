"""The unconstrained monotonic network of Wehenkel and Louppe (2019), arXiv 1908.05164."""

from typing import Annotated

import torch
from torch import Tensor, nn

from flowzoo import Count, Positive, Range
from flowzoo_plugins.maps.integrated_knots import IntegratedKnots
from flowzoo_plugins.maps.integrated_net import MakeQuadrature, Nodes
from flowzoo_plugins.numerics.products import Linear


class IntegratedMLP(IntegratedKnots):
    """`integrated-knots`, with N(t) from a deep ReLU network of t and an embedding.

    The conditioner gives the embedding, and all coordinates share the network. N runs in straight
    lines between the network's values at the knots, so the integral and its inverse have closed
    forms, and the density has mass one however few the knots are.
    """

    def __init__(
        self,
        features: int,
        embedding: Count = 8,
        width: Count = 32,
        hidden_layers: Annotated[int, Range(1, 16)] = 2,
        pieces: Annotated[int, Range(1, 512)] = 4,
        reach: Positive = 4.0,
        quadrature: MakeQuadrature = "exact",  # type: ignore[assignment]
        nodes: Nodes = 50,
    ) -> None:
        super().__init__(features, pieces, reach, quadrature, nodes)
        self.params, self.footprint = 2 + embedding, (pieces + 1) * width
        self.embedded = Linear(embedding, width)
        self.inner = nn.Parameter(torch.randn(width) / 2)
        self.hidden = nn.ModuleList(Linear(width, width) for _ in range(hidden_layers - 1))
        self.outer = nn.Parameter(torch.randn(width) / width)

    def values(self, raw: Tensor, sign: Tensor) -> Tensor:
        t = torch.arange(self.pieces + 1, dtype=raw.dtype, device=raw.device) * self.step
        place = (t[:, None] * sign.flatten())[..., None]
        h = self.embedded(raw.flatten(1).T).addcmul(place, self.inner).relu_().flatten(0, 1)
        for layer in self.hidden:
            h = layer(h).relu_()
        return (h @ self.outer).view(-1, *sign.shape)
