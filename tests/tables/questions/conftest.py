"""Mixtures of Gaussians, whose conditionals are known, and flows that are exactly those."""

from functools import cache, cached_property

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import distributions

import flowzoo
from flowzoo.tables.medium import plain_codec


class Truth:
    """Equal shares of chains with correlation 0.9, whose means lie `apart` in every column."""

    def __init__(self, width, apart):
        self.covariance = 0.9 ** np.abs(np.subtract.outer(range(width), range(width)))
        signs = np.where(np.arange(width) % 4 == 0, 0.1, 1)  # so that some columns tell little
        self.means = np.outer([-0.5, 0.5] if apart else [0], apart * signs)

    def rows(self, count, seed=0):
        rng = np.random.default_rng(seed)
        noise = rng.multivariate_normal(0 * self.means[0], self.covariance, count)
        return noise + self.means[rng.integers(len(self.means), size=count)]

    def parts(self, row):
        """The log of each component's share times its density at the known cells."""
        known = ~np.isnan(row)
        normal = stats.multivariate_normal(cov=self.covariance[known][:, known])
        return np.atleast_1d(normal.logpdf(row[known] - self.means[:, known])) - np.log(
            len(self.means)
        )

    def log_prob(self, rows):
        return np.array([special.logsumexp(self.parts(row)) for row in rows])

    def given(self, row, column):
        """The shares and the normals of an empty column."""
        known = ~np.isnan(row)
        slopes = np.linalg.solve(self.covariance[known][:, known], self.covariance[known, column])
        means = self.means[:, column] + (row[known] - self.means[:, known]) @ slopes
        spread = np.sqrt(1 - slopes @ self.covariance[known, column])
        return special.softmax(self.parts(row)), stats.norm(means, spread)

    def cdf(self, rows, column, values):
        laws = (self.given(row, column) for row in rows)
        return np.array([w @ normal.cdf(v) for (w, normal), v in zip(laws, values, strict=True)])

    @cached_property
    def flow(self):
        truth = self

        class Exactly(flowzoo.Prior):
            def forward(self, context=None):
                parts = (torch.tensor(a).to(self.zeros) for a in (truth.means, truth.covariance))
                shares = distributions.Categorical(torch.ones(len(truth.means)))
                return distributions.MixtureSameFamily(
                    shares, distributions.MultivariateNormal(*parts)
                )

        width = len(self.covariance)
        return flowzoo.Flow(plain_codec((width,), 0), [], Exactly(width)).eval()


@pytest.fixture(scope="session")
def truth_of():
    return cache(Truth)
