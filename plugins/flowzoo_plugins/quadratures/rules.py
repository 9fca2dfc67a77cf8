"""Rules with fixed nodes. Each finds the nodes around a point by a formula, in O(1)."""

import math

import numpy as np
import torch
from torch import Tensor

from flowzoo import Quadrature


def _angle(u: Tensor) -> Tensor:
    """θ / π, where u = (1 − cos θ) / 2."""
    return (1 - 2 * u).clamp_(-1, 1).acos_().div_(math.pi)


class Rectangle(Quadrature):
    """The right-endpoint rectangle rule: nodes 1/Q, 2/Q, …, 1, each with weight 1/Q.

    Args:
        count: Q, the number of nodes.
    """

    def rule(self, count: int) -> tuple[Tensor, Tensor]:
        nodes = torch.arange(1, count + 1, dtype=torch.float64) / count
        return nodes, torch.full_like(nodes, 1 / count)

    def locate(self, u: Tensor) -> Tensor:
        return (u * len(self.nodes)).clamp_(0, len(self.nodes)).long()


class ClenshawCurtis(Quadrature):
    """Nodes at the extrema of a Chebyshev polynomial; exact up to degree Q − 1.

    Args:
        count: Q, the number of nodes.
    """

    def rule(self, count: int) -> tuple[Tensor, Tensor]:
        n = count - 1
        angles = torch.arange(count, dtype=torch.float64) * math.pi / n
        # The integral of the interpolant's cosine series, in which only even terms count.
        even = torch.arange(0, count, 2, dtype=torch.float64)
        terms = torch.where((even == 0) | (even == n), 1, 2) / (1 - even**2)
        weights = (angles[:, None] * even).cos() @ terms / n
        weights[[0, -1]] /= 2
        return (1 - angles.cos()) / 2, weights

    def locate(self, u: Tensor) -> Tensor:
        # Just above 0 the angle rounds to 0, which is within rounding of the first node.
        return _angle(u).mul_(len(self.nodes) - 1).ceil_().long().add_(u > 1)


class GaussLegendre(Quadrature):
    """Nodes at the roots of a Legendre polynomial; exact up to degree 2Q − 1.

    Args:
        count: Q, the number of nodes.
    """

    def rule(self, count: int) -> tuple[Tensor, Tensor]:
        nodes, weights = np.polynomial.legendre.leggauss(count)
        return torch.from_numpy((nodes + 1) / 2), torch.from_numpy(weights / 2)

    def locate(self, u: Tensor) -> Tensor:
        # Node k, from 0, has θ / π between k / Q and (k + 1) / Q, so one comparison settles it.
        count = len(self.nodes)
        k = _angle(u).mul_(count).long().clamp_(max=count - 1)
        return k.add_(u > self.nodes.to(u.dtype).take(k))
