"""Discrete values as stretches of the line, each as long as a standard normal needs it to be."""

import math

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from flowzoo.flow.precision import KeepsPrecision

PSEUDO_COUNT = 0.3
TAIL_STEP = 0.4


class Levels(KeepsPrecision):
    """y = Φ⁻¹(F(k − 1) + u · P(k)) for level k of frequency P(k), with u uniform.

    So y is standard normal, and the flow only has to learn how it depends on the rest. At an open
    end a little probability is kept for whole numbers beyond those seen, each `TAIL_STEP` long.
    """

    cumulative: Tensor
    sizes: Tensor

    def __init__(self, sizes: list[int], open_ends: list[tuple[bool, bool]]) -> None:
        super().__init__()
        self.open_ends = open_ends
        cumulative = torch.ones(len(sizes), max(sizes, default=0) + 1, dtype=torch.float64)
        self.register_buffer("cumulative", cumulative)
        self.register_buffer("sizes", torch.tensor(sizes, dtype=torch.long), persistent=False)
        self.initialize(cumulative.new_empty(0, len(sizes)))

    def initialize(self, index: Tensor) -> None:
        """Count the levels in (rows, n), skipping NaN."""
        for i, (size, (below, above)) in enumerate(
            zip(self.sizes.tolist(), self.open_ends, strict=True)
        ):
            seen = index[:, i][index[:, i].isfinite()].clamp(-1, size).long() + 1
            counts = seen.bincount(minlength=size + 2).double() + PSEUDO_COUNT
            counts[0] *= below
            counts[-1] *= above
            self.cumulative[i, : size + 1] = (total := counts.cumsum(0))[:-1] / total[-1]

    def forward(self, index: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """y and log ∂y/∂u."""
        k = index.clamp(min=0).minimum(self.sizes - 1)
        low, high = (self.cumulative.T.gather(0, k.long() + end) for end in (0, 1))
        place = index - k + u
        within = place.clamp(0, 1)
        y = ndtri(torch.lerp(low, high, within))
        log_slope = (high - low).log() + y.square() / 2 + math.log(math.tau) / 2
        return y + (place - within) * TAIL_STEP, log_slope.masked_fill(
            k != index, math.log(TAIL_STEP)
        )

    def inverse(self, y: Tensor) -> Tensor:
        first = ndtri(self.cumulative[:, 0])
        last = ndtri(self.cumulative.gather(1, self.sizes[:, None])[:, 0])
        k = torch.searchsorted(self.cumulative, ndtr(y).T.contiguous()).T - 1
        k = k.clamp(min=0).minimum(self.sizes - 1)
        return k + ((y - last).relu() / TAIL_STEP).ceil() - ((first - y).relu() / TAIL_STEP).ceil()
