"""Making each coordinate of whitened points normal, which a flow would take many steps to learn."""

import torch
from torch import Tensor

KNOTS = torch.linspace(-3.5, 3.5, 257, dtype=torch.float64).sinh()
COMPONENTS, FITTING_STEPS = 4, 25
FIRST_WIDTH, LEAST_WIDTH = 0.6, 0.05
BROAD_SHARE, BROAD_WIDTH = 1e-3, 3.0  # a further normal, so that no gap or tail is empty


class Marginals:
    """y = Φ⁻¹(F(x)) at the knots and linear between, where F is a mixture of a few normals.

    Args:
        points: (count, features), with mean 0 and variance 1. F is fitted to their histograms.
    """

    def __init__(self, points: Tensor) -> None:
        weights, means, widths = _mixtures(points.T.contiguous())
        knots = KNOTS.expand(len(weights), -1).contiguous()
        fitted = (weights * torch.special.ndtr((knots[:, None] - means) / widths)).sum(1)
        broad = torch.special.ndtr(knots / BROAD_WIDTH)
        self.knots, self.images = knots, torch.special.ndtri(fitted.lerp(broad, BROAD_SHARE))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """y and log |det ∂y/∂x|."""
        return _interpolated(x, self.knots, self.images)

    def inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return _interpolated(y, self.images, self.knots)


def _mixtures(columns: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Weights, means and widths (features, components, 1), by expectation–maximization."""
    middles = (KNOTS[1:] + KNOTS[:-1]) / 2
    bins = torch.bucketize(columns, KNOTS[1:-1])
    shares = columns.new_zeros(len(columns), len(middles))
    shares.scatter_add_(1, bins, torch.full_like(columns, 1 / columns.shape[1]))
    levels = (torch.arange(COMPONENTS).to(shares) + 0.5).repeat(len(columns), 1) / COMPONENTS
    means = middles[torch.searchsorted(shares.cumsum(1), levels)][..., None]
    weights, widths = torch.ones_like(means), torch.full_like(means, FIRST_WIDTH)
    for _ in range(FITTING_STEPS):
        scores = (weights / widths).log() - ((middles - means) / widths).square() / 2
        mass = scores.softmax(1) * shares[:, None]
        weights = mass.sum(2, keepdim=True).clamp(min=1e-12)
        means = (mass * middles).sum(2, keepdim=True) / weights
        variances = (mass * (middles - means).square()).sum(2, keepdim=True) / weights
        widths = variances.sqrt().clamp(min=LEAST_WIDTH)
    return weights / weights.sum(1, keepdim=True), means, widths


def _interpolated(x: Tensor, knots: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
    """The outermost pieces go on without end."""
    columns = x.T.contiguous()
    piece = torch.searchsorted(knots[:, 1:-1].contiguous(), columns)
    slopes = (images.diff() / knots.diff()).gather(1, piece)
    y = images.gather(1, piece) + slopes * (columns - knots.gather(1, piece))
    return y.T, slopes.log().sum(0)
