"""The unconstrained monotonic network, UMNN."""

from typing import Annotated

import torch
from torch import Tensor, nn

from flowzoo import Count, Positive, Range
from flowzoo_plugins.maps.integrated_knots import IntegratedKnots
from flowzoo_plugins.maps.integrated_net import MakeQuadrature, Nodes
from flowzoo_plugins.numerics.products import Linear


class IntegratedMLP(IntegratedKnots):
    """`integrated-knots`, with N(t) from a deep ReLU network of t and an embedding.

    f(x) = ∫₀ᵘ φ(N(t, e)) dt, with u = (x + shift) · scale and φ = ELU + 1. The conditioner gives
    the embedding e, and all coordinates share the network. N runs in straight lines between the
    network's values at the knots, so the integral and its inverse have closed forms, and the
    density has mass one however few the knots are.

    Wehenkel and Louppe (2019), arXiv 1908.05164.

    Args:
        features: the number of coordinates.
        embedding: the number of values in e.
        width: units in each hidden layer.
        hidden_layers: the number of ReLU layers.
        pieces: linear pieces of N on each side of zero.
        reach: the place of the outermost knots, beyond which N is constant.
        quadrature: how training integrates. Evaluation always uses the closed form.
        nodes: the rule's nodes, unless it is `exact`.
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
