"""Mixtures of Gaussians, one for each row, which the sampler draws its proposals from."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular
from torch.nn.functional import one_hot

MOST_COMPONENTS, CLUSTERING_ROUNDS, FITTING_ROUNDS = 32, 5, 5
WIDE = 32  # in more dimensions, clusters are clear at once, and a round costs much
BROAD_SHARE, BROAD_VARIANCE = 0.02, 4.0
# A proposal must reach what the model holds, so each component keeps a part of the draws.
EVEN_SHARE = 0.1
SHARE_INERTIA = 8  # points for each component, as which the present shares count
JITTER = 1e-9


def _root(covariance: Tensor) -> Tensor:
    return cholesky(covariance + (JITTER * covariance.diagonal(0, -2, -1) + JITTER**2).diag_embed())


def _log_det(root: Tensor) -> Tensor:
    return root.diagonal(0, -2, -1).log().sum(-1)


def _evened(shares: Tensor) -> Tensor:
    return (1 - EVEN_SHARE) * shares / shares.sum(1, keepdim=True) + EVEN_SHARE / shares.shape[1]


class Mixture(NamedTuple):
    """Points are (rows, n, k).

    Attributes:
        shares: (rows, components).
        means: (rows, components, k).
        roots: the Cholesky factors of the covariances, (rows, components, k, k).
    """

    shares: Tensor
    means: Tensor
    roots: Tensor

    def of(self, rows: Tensor) -> "Mixture":
        return Mixture(*(part[rows] for part in self))

    def parts(self, points: Tensor) -> Tensor:
        """The log of each component's share times its density, (rows, components, n)."""
        offsets = points.mT[:, None] - self.means[..., None]
        distances = solve_triangular(self.roots, offsets, upper=False).square().sum(2)
        heights = self.shares.log() - _log_det(self.roots)
        return heights[..., None] - (distances + points.shape[2] * math.log(math.tau)) / 2

    def around(self, components: Tensor) -> tuple[Tensor, Tensor]:
        """For components (rows, n): their means, and a draw from each less its mean."""
        places = components[..., None].expand(-1, -1, self.means.shape[2])
        noise = torch.randn(places.shape, device=places.device).double()
        offsets = (noise[:, None] @ self.roots.mT).gather(1, places[:, None])[:, 0]
        return self.means.gather(1, places), offsets

    def sample(self, count: int) -> Tensor:
        return torch.add(*self.around(self.shares.multinomial(count, replacement=True)))

    def refitted(self, points: Tensor, counts: Tensor, inertia: float) -> "Mixture":
        """A step of EM, where each point counts so much in each component, (rows, components, n).

        The present covariances count as `inertia` points.
        """
        totals, firmness = counts.sum(2, keepdim=True), math.sqrt(inertia)
        means = (counts @ points + firmness * self.means) / (totals + firmness)
        offsets = points[:, None] - means[:, :, None]
        scatter = (offsets * counts[..., None]).mT @ offsets + inertia * self.roots @ self.roots.mT
        roots = _root(scatter / (totals[..., None] + inertia))
        return Mixture(
            _evened(totals[..., 0] + SHARE_INERTIA * counts.shape[1] * self.shares), means, roots
        )


def components_for(count: int, width: int) -> int:
    """As many as `count` points can fit, at about one for each parameter."""
    return min(max(1, count // (width**2 // 2 + 20 * width)), MOST_COMPONENTS)


class Joint:
    """A mixture fitted to each row's `points`, with one broad component beside the others."""

    def __init__(self, points: Tensor) -> None:
        rows, count, width = points.shape
        components = components_for(count, width)
        centre = points.mean(1, keepdim=True)
        covariance = ((points - centre).mT @ (points - centre) / count)[:, None]
        covariance.diagonal(0, 2, 3).mul_(1 + (width / count) ** 2)
        mixture = Mixture(points.new_ones(rows, 1), centre, root := _root(covariance))
        if components > 1:
            means = points[:, :components]
            for _ in range(CLUSTERING_ROUNDS):
                counts = one_hot(torch.cdist(points, means).argmin(2), components).mT.double()
                means = (counts @ points + means) / (counts.sum(2, keepdim=True) + 1)
            mixture = Mixture(mixture.shares, means, root.expand(-1, components, -1, -1))
            mixture = mixture.refitted(points, counts, width)
            for _ in range(1 if width > WIDE else FITTING_ROUNDS):
                mixture = mixture.refitted(points, mixture.parts(points).softmax(1), width)
        broad = points.new_full((rows, 1), BROAD_SHARE), centre, root * math.sqrt(BROAD_VARIANCE)
        shares, self.means, roots = (
            torch.cat(pair, 1) for pair in zip(mixture, broad, strict=True)
        )
        self.heights, self.precisions = (
            shares.log() - _log_det(roots),
            torch.cholesky_inverse(roots),
        )

    def given(self, which: Tensor, known: Tensor, places: Tensor, open_: Tensor) -> Mixture:
        """For each row of `known`, the coordinates at its `places` given all its others.

        `which` names the row's own mixture. A place that is not `open_` counts as known too, and
        gets a standard normal.
        """
        components = torch.arange(self.means.shape[1], device=known.device)
        unknown = torch.zeros_like(known, dtype=torch.bool).scatter(1, places, open_)
        offsets = (known[:, None] - self.means[which]).masked_fill(unknown[:, None], 0)
        if len(self.means) == 1:  # which spares a copy of the precisions for each row
            pull = (offsets.transpose(0, 1) @ self.precisions[0]).transpose(0, 1)
        else:
            pull = (self.precisions[which] @ offsets[..., None])[..., 0]
        distances = (pull * offsets).sum(2)
        block = self.precisions[
            which[:, None, None, None],
            components[:, None, None],
            places[:, None, :, None],
            places[:, None, None, :],
        ]
        both = open_[:, None, :, None] & open_[:, None, None, :]
        root = _root(block * both + (~open_).double().diag_embed()[:, None])
        each = places[:, None].expand(-1, len(components), -1)
        pull = pull.gather(2, each) * open_[:, None]
        moved = torch.cholesky_solve(pull[..., None], root)[..., 0]
        means = (self.means[which].gather(2, each) - moved) * open_[:, None]
        heights = self.heights[which] - _log_det(root) - (distances - (pull * moved).sum(2)) / 2
        return Mixture(_evened(heights.softmax(1)), means, _root(torch.cholesky_inverse(root)))
