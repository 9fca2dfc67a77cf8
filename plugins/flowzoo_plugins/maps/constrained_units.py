"""The practical constrained map: a conditioner gives the weights of a few tanh units."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor

from flowzoo import ALL, Map, Range, find_root
from flowzoo_plugins.numerics.bounds import bounded
from flowzoo_plugins.numerics.layout import rows_last

LOG_LIMIT = 6.0


class ConstrainedUnits(Map):
    """f(x) = s u + Σᵣ aᵣ tanh(wᵣ (u − bᵣ)) / wᵣ, with u = (x + shift) · scale.

    s, a and w are positive because they are exponentials, and the linear term makes the map
    reach all of the line. Zero parameters spread the units over [−2, 2], close to the identity.

    It adapts the constrained map of Shah, Deshpande and Goyal (2022), arXiv 2106.10535.

    Args:
        features: the number of coordinates.
        units: tanh units for each coordinate.

    Example:
        >>> f = ConstrainedUnits(1, units=4)
        >>> x, params = torch.tensor([[-1.0], [0.5]]), torch.randn(2, 1, f.params)
        >>> y, log_slope = f(x, params)
        >>> torch.allclose(f.inverse(y, params)[0], x, atol=1e-3)
        True
    """

    def __init__(self, features: int, units: Annotated[int, Range(1, 512)] = 4) -> None:
        super().__init__(features)
        self.units, self.params = units, 3 + 3 * units

    def _function(self, params: Tensor) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """The map for these parameters, (params, n, rows), on (n, rows)."""
        shift, moves, logs = params.split([1, self.units, 2 + 2 * self.units])
        logs = bounded(logs, LOG_LIMIT)
        scale, s, a, w = logs.exp().split([1, 1, self.units, self.units])
        spacing = 4 / self.units
        places = torch.arange(self.units, device=params.device, dtype=params.dtype)
        b = moves + ((places + 0.5) * spacing - 2)[:, None, None]
        # Each unit starts about as wide as its share, and together they give half of the slope.
        sharpness = max(1, 1 / spacing)
        a, w, s = a * (sharpness * spacing / 4), w * sharpness, s.squeeze(0) / 2
        height = a / w

        def function(x: Tensor) -> tuple[Tensor, Tensor]:
            u = (x + shift.squeeze(0)) * scale.squeeze(0)
            units = (w * (u - b)).tanh()
            slope = s + (a * (1 - units * units)).sum(0)
            return s * u + (height * units).sum(0), (slope * scale.squeeze(0)).log()

        return function

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        x, params = rows_last(x, params)
        y, log_slope = self._function(params)(x)
        return y.T, log_slope.T

    def solve(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        y, params = rows_last(y, params)
        function = self._function(params)
        x = find_root(function, y)
        return x.T, -function(x)[1].T
