"""The usual shapes in two dimensions."""

import math

import torch
from torch import Tensor

from flowzoo_plugins.datasets.generated import Generated


def _polar(radius: Tensor | float, angle: Tensor) -> Tensor:
    return torch.stack([radius * angle.cos(), radius * angle.sin()], 1)


def _blurred(points: Tensor, std: float) -> Tensor:
    return points + std * torch.randn_like(points)


class Moons(Generated):
    """Two interleaved half circles.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    def draw(self, count: int) -> Tensor:
        upper = _polar(1.0, math.pi * torch.rand(count)) - torch.tensor([0.5, 0.25])
        return _blurred(upper * (2 * torch.randint(2, (count, 1)) - 1), 0.08)


class Circles(Generated):
    """A circle inside another.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    def draw(self, count: int) -> Tensor:
        return _blurred(_polar(torch.randint(1, 3, (count,)), math.tau * torch.rand(count)), 0.12)


class Spirals(Generated):
    """Two spirals, wound into each other.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    def draw(self, count: int) -> Tensor:
        turned = 2.5 * math.pi * torch.rand(count).sqrt()
        return _blurred(_polar(turned / 3, turned + math.pi * torch.randint(2, (count,))), 0.12)


class Pinwheel(Generated):
    """Five curved arms.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    def draw(self, count: int) -> Tensor:
        radius = 2 + 0.55 * torch.randn(count)
        angle = math.tau / 5 * torch.randint(5, (count,)) + 0.6 * radius
        return _blurred(_polar(radius, angle), 0.12)


class Checkerboard(Generated):
    """The dark squares of a 4 × 4 board.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    def draw(self, count: int) -> Tensor:
        column = torch.randint(4, (count,))
        row = 2 * torch.randint(2, (count,)) + column % 2
        return torch.stack([column, row], 1) + torch.rand(count, 2, dtype=torch.float64) - 2

    def log_prob(self, rows: Tensor) -> Tensor:
        dark = (rows.floor().sum(1) % 2 == 0) & (rows.abs() <= 2).all(1)
        return (dark.double() / 8).log()
