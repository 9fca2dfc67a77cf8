"""The closed form, in the place of a rule."""

import torch
from torch import Tensor

from flowzoo import Integrand, Quadrature
from flowzoo_plugins.numerics.elu_integral import integrate


class Exact(Quadrature):
    """The integral over each linear piece of N in closed form. It has no use for nodes.

    Args:
        count: ignored.
    """

    needs_pieces = True

    def rule(self, count: int) -> tuple[Tensor, Tensor]:
        return torch.empty(0), torch.empty(0)

    def forward(self, integrand: Integrand) -> Tensor:
        return integrate(integrand.pieces(), training=True)
