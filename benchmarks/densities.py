"""Log-densities in NumPy whose integrals are known, each with a box that holds it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats


class Problem(NamedTuple):
    """`centres` are modes, and `masses` the share of the density that is nearest to each."""

    log_density: Callable
    box: list
    log_z: float
    centres: np.ndarray | None = None
    masses: np.ndarray | None = None


def gaussians(centres, widths, weights):
    log_heights = np.log(weights) - centres.shape[1] * np.log(widths * np.sqrt(2 * np.pi))

    def log_density(x):
        squares = ((x[:, None] - centres) ** 2).sum(2)
        return special.logsumexp(log_heights - squares / (2 * widths**2), axis=1)

    return log_density


def two_modes():
    """One is narrow, and cut off by an edge of the box."""
    centres = np.array([[0.2, 2, 8, 3, 9.5], [7, 7, 3, 6, 4]])
    widths, weights = np.array([0.15, 0.6]), np.array([0.3, 0.7]) / 10**5
    normals = stats.norm(centres, widths[:, None])
    masses = weights * (normals.cdf(10) - normals.cdf(0)).prod(1)
    log_density, total = gaussians(centres, widths, weights), masses.sum()
    return Problem(log_density, [(0, 10)] * 5, np.log(total), centres, masses / total)


def forty_gaussians():
    centres = np.random.default_rng(0).uniform(-40, 40, (40, 2))
    weights = np.full(40, 1 / 40)
    noise = np.random.default_rng(1).normal(size=(5000, 1, 2))
    masses = nearest_shares((centres + noise).reshape(-1, 2), centres)
    return Problem(gaussians(centres, np.ones(40), weights), [(-50, 50)] * 2, 0, centres, masses)


def many_well():
    """Midgley et al. (2023), arXiv 2208.01893: 16 double wells, and so 65,536 modes."""

    def well(x):
        squares = x * x
        return squares * (6 - squares) + x / 2

    def log_density(x):
        return (well(x[:, ::2]) - x[:, 1::2] ** 2 / 2).sum(1)

    pair = integrate.quad(lambda x: np.exp(well(x)), -6, 6)[0] * np.sqrt(2 * np.pi)
    return Problem(log_density, [(-6, 6)] * 32, 16 * np.log(pair))


def funnel():
    """The first coordinate, of spread 3, is the log-variance of nine others."""

    def log_density(x):
        others = stats.norm.logpdf(x[:, 1:], scale=np.exp(x[:, :1] / 2))
        return stats.norm.logpdf(x[:, 0], scale=3) + others.sum(1)

    return Problem(log_density, [(None, None)] * 10, 0)


def shells():
    """Two thin spheres of radius 2 in five dimensions."""
    centres = np.array([[-3.5, 0, 0, 0, 0], [3.5, 0, 0, 0, 0]])

    def log_density(x):
        radii = np.linalg.norm(x[:, None] - centres, axis=2)
        return special.logsumexp(stats.norm.logpdf(radii, 2, 0.1), axis=1)

    one = 8 * np.pi**2 / 3 * stats.norm(2, 0.1).moment(4)
    return Problem(log_density, [(-6, 6)] * 5, np.log(2 * one), centres, np.full(2, 0.5))


def eggbox():
    def log_density(x):
        return (2 + np.cos(x[:, 0] / 2) * np.cos(x[:, 1] / 2)) ** 5

    side, cells = 10 * np.pi, 1000
    line = (np.arange(cells) + 0.5) * side / cells
    grid = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    log_z = special.logsumexp(log_density(grid)) + 2 * np.log(side / cells)
    return Problem(log_density, [(0, side)] * 2, log_z)


def nearest_shares(samples, centres):
    nearest = ((samples[:, None] - centres) ** 2).sum(2).argmin(1)
    return np.bincount(nearest, minlength=len(centres)) / len(samples)
