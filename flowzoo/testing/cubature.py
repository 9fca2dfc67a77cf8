"""Integrating a density over all of the line or the plane, without the flow's inverse."""

from collections.abc import Callable

import torch
from torch import Tensor

FAR = 32.0  # in asinh units, so 4e13 spreads
QUANTILES = (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.999)
ROUNDS = 20


def _integrals(
    log_f: Callable[[Tensor], Tensor], edges: Tensor, seeds: Tensor, count: int
) -> Tensor:
    """`count` integrals between each pair of edges, by the trapezoid rule on adaptive points.

    `log_f` takes (count, points) and gives (count, points, parts); the result is (count,
    intervals, parts). The points start at `seeds`. Each round halves the steps over which f
    changes most, which closes in on jumps, and those beside the highest log f, which finds a peak
    too thin to have been seen.
    """
    coarse = torch.cat([torch.linspace(-6, 6, 25), torch.linspace(-FAR, FAR, 17)])
    u = torch.cat([edges, seeds, coarse.double()]).unique().expand(count, -1)
    logs = log_f(u)
    for _ in range(ROUNDS):
        total = logs.logsumexp(-1)
        change = u.diff() * total.exp().diff().abs()
        highest = total == total.amax(1, keepdim=True)
        at_peak = (highest[:, 1:] ^ highest[:, :-1]) & (total.diff().abs() > 0.1)
        steps = (change + at_peak).topk(len(seeds) // 2).indices
        new = (u.gather(1, steps) + u.gather(1, steps + 1)) / 2
        u, order = torch.cat([u, new], 1).sort(1)
        logs = torch.cat([logs, log_f(new)], 1).take_along_dim(order[..., None], 1)
    f = logs.exp()
    areas = u.diff()[..., None] * (f[:, 1:] + f[:, :-1]) / 2
    interval = torch.bucketize(u[:, 1:].contiguous(), edges)[..., None].expand_as(areas)
    return areas.new_zeros(count, len(edges) + 1, f.shape[-1]).scatter_add(1, interval, areas)


def mass_by_cell(
    log_prob: Callable[[Tensor], Tensor], samples: Tensor, effort: int
) -> tuple[Tensor, Tensor]:
    """For each cell of a grid at the samples' quantiles: its mass, and how many samples it holds.

    The samples only say where to look; all of the mass comes from `log_prob`. Each axis gets
    about 400 points for each unit of `effort`.
    """
    center = samples.median(0).values
    spread = (samples - center).abs().median(0).values
    points = ((samples - center) / spread).asinh().T.contiguous()
    edges = [column.quantile(column.new_tensor(QUANTILES)) for column in points]
    seeds = points.quantile(torch.linspace(0, 1, 32 * effort).double(), dim=1).T

    def log_density(*axes: Tensor) -> Tensor:
        u = torch.stack(torch.broadcast_tensors(*axes), -1)
        stretch = (spread * u.cosh()).log().sum(-1)
        return (log_prob(center + spread * u.sinh()) + stretch)[..., None]

    def along_second(first: Tensor) -> Tensor:
        masses = _integrals(lambda u: log_density(first.T, u), edges[1], seeds[1], first.numel())
        return masses.permute(2, 0, 1).log()

    along_first = log_density if len(points) == 1 else along_second
    mass = _integrals(along_first, edges[0], seeds[0], 1).flatten()
    cell = torch.zeros(len(samples), dtype=torch.long)
    for column, cuts in zip(points, edges, strict=True):
        cell = cell * (len(cuts) + 1) + torch.bucketize(column, cuts)
    return mass, cell.bincount(minlength=len(mass))
