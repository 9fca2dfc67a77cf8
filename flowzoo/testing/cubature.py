"""Integrating a density over all of the line or the plane, with no help from the flow's inverse."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

FAR = 32.0  # in asinh units, so 4e13 spreads
ROUNDS = 24
MOST_CELLS = 60_000
TOLERANCE = 2e-6


def _gauss(order: int, dimensions: int) -> tuple[Tensor, Tensor]:
    nodes, weights = (torch.from_numpy(part) for part in np.polynomial.legendre.leggauss(order))
    return _product([(nodes + 1) / 2] * dimensions), _product([weights / 2] * dimensions).prod(1)


def _product(axes: list[Tensor]) -> Tensor:
    return torch.cartesian_prod(*axes).reshape(-1, len(axes))


def mass_by_cell(log_prob: Callable[[Tensor], Tensor], samples: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell of a grid that covers the space: its mass, and how many samples it holds.

    The grid lies at the samples' quantiles. A cell is halved along every axis while two Gauss
    rules disagree on it, or while it holds more samples than its mass explains, which is how a
    ridge too thin for either rule is found. The samples only say where to look: all of the mass
    comes from `log_prob`.
    """
    count, dimensions = samples.shape
    center = samples.median(0).values
    spread = (samples - center).abs().median(0).values
    points = ((samples - center) / spread).asinh().clamp(-FAR + 1, FAR - 1)

    def integral(low: Tensor, size: Tensor, order: int) -> Tensor:
        nodes, weights = _gauss(order, dimensions)
        u = low[:, None] + size[:, None] * nodes
        log_density = log_prob(center + spread * u.sinh()) + (spread * u.cosh()).log().sum(-1)
        return log_density.exp() @ weights * size.prod(1)

    shares = torch.tensor([0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999], dtype=points.dtype)
    edges, home = [], torch.zeros(count, dtype=torch.long)
    for column in points.T.contiguous():
        inner = column.quantile(shares)
        tails = [inner[0] - 2, inner[-1] + 2, inner.new_tensor(-FAR), inner.new_tensor(FAR)]
        edges.append(torch.cat([inner, torch.stack(tails)]).unique())
        home = home * (len(edges[-1]) - 1) + torch.bucketize(column, edges[-1]) - 1
    low, size = _product([e[:-1] for e in edges]), _product([e.diff() for e in edges])
    origin, mass = torch.arange(len(low)), low.new_zeros(len(low))
    counts = home.bincount(minlength=len(low))
    corners = _product([torch.tensor([0.0, 1.0], dtype=low.dtype)] * dimensions)
    for round_ in range(ROUNDS):
        fine, held = integral(low, size, 3), home.bincount(minlength=len(low))
        unsure = (fine - integral(low, size, 2)).abs() > TOLERANCE
        split = unsure | (held > count * fine + 4 * (count * fine).sqrt() + 0.5) | (round_ == 0)
        if round_ == ROUNDS - 1 or split.sum() * len(corners) > MOST_CELLS:
            split[:] = False
        mass.index_add_(0, origin[~split], fine[~split])
        if not split.any():
            break
        points, home = points[split[home]], home[split[home]]
        upper = (points > (low + size / 2)[home]).long()
        corner = upper @ (2 ** torch.arange(dimensions).flip(0))
        home = (split.cumsum(0) - 1)[home] * len(corners) + corner
        low, size = (low[split, None] + size[split, None] / 2 * corners).flatten(0, 1), size[split] / 2
        size, origin = (part.repeat_interleave(len(corners), 0) for part in (size, origin[split]))
    return mass, counts
