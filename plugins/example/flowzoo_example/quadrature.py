import torch
from torch import Tensor

import flowzoo


class Midpoint(flowzoo.Quadrature):
    """The middle of each of `count` equal intervals."""

    def rule(self, count: int) -> tuple[Tensor, Tensor]:
        nodes = (torch.arange(count, dtype=torch.float64) + 0.5) / count
        return nodes, torch.full_like(nodes, 1 / count)
