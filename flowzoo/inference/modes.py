"""The modes among samples: their peaks, with a valley between each two."""

from typing import NamedTuple

import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor

from flowzoo.inference.calling import Density

NODES, NEIGHBOURS = 1024, 5
ALONG = (0.25, 0.5, 0.75)
LEAST_DEPTH = 2.0  # of a valley below the lower of its two peaks, in nats
ROWS_AT_ONCE = 2048


class Mode(NamedTuple):
    """The highest point seen in a mode, its log-density there, and its share of the samples."""

    location: Tensor
    log_density: float
    mass: float


def find_modes(density: Density, samples: Tensor, peaks: Tensor) -> list[Mode]:
    """Join near points from the highest pass down, unless both sides rise well above it.

    The points are some of the samples and the scouts' `peaks`. The heaviest mode comes first.
    Chazal, Guibas, Oudot and Skraba (2013), Persistence-based clustering in Riemannian manifolds.
    """
    nodes = torch.cat([peaks, samples[:NODES]]).unique(dim=0)
    heights, order = density.at(nodes).sort(descending=True)
    nodes, heights = nodes[order][heights.isfinite()], heights[heights.isfinite()]
    white = _whitening(samples)
    places = (nodes - nodes[0]) @ white
    edges = _edges(places)
    first, last = nodes[edges].unbind(1)
    along = [density.at(torch.lerp(first, last, share)) for share in ALONG]
    passes = torch.stack([*along, *heights[edges].T]).amin(0)

    # The nodes are sorted, so a group's peak is its lowest number.
    groups, tops, height = DisjointSet(range(len(nodes))), [*range(len(nodes))], heights.tolist()
    order = passes.argsort(descending=True)
    for (a, b), level in zip(edges[order].tolist(), passes[order].tolist(), strict=True):
        higher, lower = sorted((tops[groups[a]], tops[groups[b]]))
        if height[lower] - level < LEAST_DEPTH:
            groups.merge(a, b)
            tops[groups[a]] = higher
    top_of = torch.tensor([tops[groups[node]] for node in range(len(nodes))])

    parts = ((samples - nodes[0]) @ white).split(ROWS_AT_ONCE)
    nearest = torch.cat([torch.cdist(part, places).argmin(1) for part in parts])
    found, counts = top_of[nearest].unique(return_counts=True)
    modes = [
        Mode(nodes[top].clone(), height[top], count / len(samples))
        for top, count in zip(found.tolist(), counts.tolist(), strict=True)
    ]
    return sorted(modes, key=lambda mode: -mode.mass)


def _whitening(samples: Tensor) -> Tensor:
    spread = samples.std(0, correction=0).clamp(min=1e-300)
    scaled = (samples - samples.mean(0)) / spread
    variances, axes = torch.linalg.eigh(scaled.T @ scaled / len(samples))
    return axes / spread[:, None] / variances.clamp(min=1e-12).sqrt()


def _edges(places: Tensor) -> Tensor:
    """Pairs of numbers: each node with its nearest, and with its nearest among the earlier."""
    distances, count = torch.cdist(places, places), min(NEIGHBOURS, len(places))
    later = torch.ones_like(distances, dtype=torch.bool).triu()
    others = [
        among.topk(count, largest=False).indices
        for among in (distances, distances.masked_fill(later, torch.inf))
    ]
    own = torch.arange(len(places))[:, None].expand(-1, 2 * count)
    return torch.stack([own, torch.cat(others, 1)], 2).view(-1, 2).sort().values.unique(dim=0)
