"""The contract between an integration rule and what it integrates."""

from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.flow.precision import KeepsPrecision


class Pieces(NamedTuple):
    """A piecewise-linear N.

    Args:
        length: of each piece.
        start, end: N at each piece's two ends.
        dim: the axis of those three along which the pieces lie.
    """

    length: Tensor
    start: Tensor
    end: Tensor
    dim: int


class Integrand:
    """φ(N(t)) for t from 0 to `length`, with φ = ELU + 1. A batch of them, shaped like `length`."""

    length: Tensor

    def at(self, rule: "Quadrature") -> Tensor:
        """The values at t = length · rule.nodes, along a new last axis."""
        raise NotImplementedError

    def pieces(self) -> Pieces:
        """The linear pieces of N. Not every integrand has them."""
        raise NotImplementedError


class Quadrature(KeepsPrecision):
    """∫₀ᴸ f(t) dt ≈ L Σₖ wₖ f(L uₖ), with nodes u and weights w. A subclass writes `rule`.

    Args:
        count: the number of nodes, Q.
    """

    nodes: Tensor
    weights: Tensor
    needs_pieces = False

    def __init__(self, count: int) -> None:
        super().__init__()
        nodes, weights = (torch.as_tensor(part, dtype=torch.float64) for part in self.rule(count))
        order = nodes.argsort()
        self.register_buffer("nodes", nodes[order], persistent=False)
        self.register_buffer("weights", weights[order], persistent=False)
        self.ends_at_one = bool((nodes == 1).any())

    def rule(self, count: int) -> tuple[Tensor, Tensor]:
        """Nodes in [0, 1], and weights that sum to one, in float64."""
        raise NotImplementedError

    def locate(self, u: Tensor) -> Tensor:
        """How many nodes lie below each real u. A node within rounding of u may go either way.

        This is a binary search. A rule that has a formula for it saves the factor log(count).
        """
        return torch.bucketize(u, self.nodes.to(u.dtype))

    def forward(self, integrand: Integrand) -> Tensor:
        values = integrand.at(self)
        return integrand.length * (values @ self.weights.to(values.dtype))
