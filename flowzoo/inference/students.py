"""Student's t distributions in several dimensions."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import Chi2

VALUES_AT_ONCE = 1 << 20


@dataclass
class Students:
    """Some t distributions, with `freedom` degrees: centre + axes @ (a standard t).

    Attributes:
        centres: (count, features).
        axes: (count, features, features).
    """

    centres: Tensor
    axes: Tensor
    freedom: float

    def __len__(self) -> int:
        return len(self.centres)

    def sample(self, counts: list[int]) -> Tensor:
        """So many points from each."""
        noise = torch.randn(sum(counts), self.centres.shape[1], dtype=torch.float64)
        squares = Chi2(noise.new_tensor(self.freedom)).sample(torch.Size([len(noise), 1]))
        parts = (noise * (self.freedom / squares).sqrt()).split(counts)
        return torch.cat(
            [c + part @ a.T for c, a, part in zip(self.centres, self.axes, parts, strict=True)]
        )

    def log_probs(self, u: Tensor) -> Tensor:
        """(points, count)."""
        features, inverse = u.shape[1], self.axes.inverse().mT
        power = (self.freedom + features) / 2
        constant = math.lgamma(power) - math.lgamma(self.freedom / 2)
        constant -= features / 2 * math.log(self.freedom * math.pi)
        parts = u.split(max(1, VALUES_AT_ONCE // self.centres.numel()))
        squares = torch.cat(
            [((part - self.centres[:, None]) @ inverse).square().sum(2).T for part in parts]
        )
        return constant - self.axes.slogdet()[1] - power * (squares / self.freedom).log1p()
