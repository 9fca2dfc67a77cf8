"""The network that the summaries are made of."""

from typing import Annotated

from torch import Tensor, nn
from torch.nn.functional import silu

from flowzoo import Range

Blocks = Annotated[int, Range(0, 64)]


class Residual(nn.Module):
    """Gated residual blocks between two linear layers, on the last axis. It starts at zero.

    A gate multiplies two features, which gives powers and correlations with few units.

    Args:
        inputs, outputs, width: how many values it takes, gives, and holds in between.
        blocks: the number of residual blocks.
    """

    def __init__(self, inputs: int, outputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.gates, self.inner, self.outer = (
            nn.ModuleList(nn.Linear(width, width) for _ in range(blocks)) for _ in range(3)
        )
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, x: Tensor) -> Tensor:
        h = self.first(x)
        for gate, inner, outer in zip(self.gates, self.inner, self.outer, strict=True):
            normed = _normed(h)
            h = h + outer(silu(gate(normed)) * inner(normed))
        return self.last(_normed(h))


def _normed(h: Tensor) -> Tensor:
    return h * (h.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
