"""Mixtures, whose true density is known."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributions import (
    Beta,
    Categorical,
    Distribution,
    Independent,
    MixtureSameFamily,
    MultivariateNormal,
    Normal,
)

from flowzoo_plugins.datasets.generated import Generated


def _exact(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64)


def _round_gaussians(means: Any, stds: Any) -> Distribution:
    return Independent(Normal(_exact(means), _exact(stds)), 1)


class _Mixture(Generated):
    weights: tuple[float, ...] | None = None

    def components(self) -> Distribution:
        raise NotImplementedError

    def _mixture(self) -> Distribution:
        components = self.components()
        weights = _exact(self.weights or [1] * components.batch_shape[0])
        return MixtureSameFamily(Categorical(weights), components)

    def draw(self, count: int) -> Tensor:
        return self._mixture().sample((count,))

    def log_prob(self, rows: Tensor) -> Tensor:
        return self._mixture().log_prob(rows)


class Gaussians1d(_Mixture):
    """Three Gaussians of different widths on a line.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    weights = (0.35, 0.25, 0.4)

    def components(self) -> Distribution:
        return _round_gaussians([[-2.5], [0.0], [2.5]], [[0.6], [0.4], [0.8]])


class Gaussians5d(_Mixture):
    """Four Gaussians in five dimensions, each with a correlation of its own.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    weights = (0.3, 0.3, 0.2, 0.2)

    def components(self) -> Distribution:
        means = _exact(
            [[-2, -1, 0, 1, 2], [2, 1, -1, 0, -2], [-1, 2, 2, -2, 0], [1, -2, 1, 2, 1]],
        )
        apart = (torch.arange(5)[:, None] - torch.arange(5)).abs()
        correlation = _exact([0.5, -0.5, 0.3, 0.0])[:, None, None] ** apart
        return MultivariateNormal(means, 0.6**2 * correlation)


class Betas(_Mixture):
    """Three beta distributions on [0, 1].

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    weights = (0.4, 0.25, 0.35)

    def components(self) -> Distribution:
        return Independent(Beta(_exact([[3], [30], [18]]), _exact([[16], [30], [3]])), 1)


class Grid(_Mixture):
    """Twenty-five Gaussians on a 5 × 5 grid.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    def components(self) -> Distribution:
        steps = torch.arange(-2.0, 3.0)
        return _round_gaussians(torch.cartesian_prod(steps, steps), 0.15)


class EightGaussians(_Mixture):
    """Eight Gaussians on a circle.

    Args:
        rows, held_out, seed: the sizes of the splits and their seed, as in `Generated`.
    """

    def components(self) -> Distribution:
        angles = torch.arange(8) * math.pi / 4
        return _round_gaussians(2 * torch.stack([angles.cos(), angles.sin()], 1), 0.2)
