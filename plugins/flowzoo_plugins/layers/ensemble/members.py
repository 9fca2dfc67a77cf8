"""Several masked networks, which share each product."""

from collections.abc import Generator

import torch
from torch import Tensor, nn

from flowzoo_plugins.conditioners.masked import Masked
from flowzoo_plugins.layers.any_order.network import Network
from flowzoo_plugins.layers.ensemble.waves import Waves


class Stacked(nn.Module):
    """A masked layer for each member, on (members, inputs, rows).

    Args:
        like: the layer whose mask they take.
        members: how many there are.
        zero: start the weights and the biases at zero.
    """

    mask: Tensor

    def __init__(self, like: Masked, members: int, zero: bool = False) -> None:
        super().__init__()
        outputs, inputs = like.mask.shape
        self.register_buffer("mask", like.mask, persistent=False)
        self.masks = not like.mask.all()
        # Apart, so that Muon orthogonalizes each member's step by itself.
        self.matrices = nn.ModuleList(nn.Linear(inputs, outputs, False) for _ in range(members))
        self.bias = nn.Parameter((2 * torch.rand(members, outputs, 1) - 1) * inputs**-0.5)
        for weight in self.parameters() if zero else ():
            nn.init.zeros_(weight)

    def forward(self, x: Tensor) -> Tensor:
        weights = torch.stack([matrix.weight for matrix in self.matrices])  # type: ignore[misc]
        return self.bias.baddbmm(weights * self.mask if self.masks else weights, x)


class Members(Network):
    """`Network` several times over, from (inputs, rows) to (outputs, members, rows).

    Args:
        inputs, outputs, context, width, blocks, dropout: as in `Network`.
        members, waves: as in `Waves`.
    """

    def __init__(
        self,
        inputs: list[int],
        outputs: list[int],
        context: int,
        width: int,
        blocks: int,
        dropout: float,
        members: int,
        waves: int,
    ) -> None:
        seen = Waves(context, members, waves) if context else None
        size = seen.size if seen else 0
        super().__init__(inputs, outputs, size, width, blocks, dropout, ordered=True)
        self.members, self.waves = members, seen
        self.footprint = members * max(self.first.in_features, 2 * width, sum(outputs))
        for name, layer in list(self.named_modules()):
            if isinstance(layer, Masked):
                self.set_submodule(name, Stacked(layer, members, zero=layer is self.last))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        x = x.expand(self.members, -1, -1)
        x = x if self.waves is None else torch.cat([self.waves(context), x], 1)
        return super().forward(x).transpose(0, 1)

    def steps(self, like: Tensor, context: Tensor | None) -> Generator[Tensor, Tensor, None]:
        """A whole pass for each column."""
        seen: list[Tensor] = []
        for _ in self.counts:
            seen.append((yield self.outputs_after(seen, like, context)))
