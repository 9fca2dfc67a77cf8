"""A first guess at each coordinate's distribution given the context, with few weights."""

import math

import torch
from torch import Tensor, nn

BUMPS, REACH = 6, 2.0  # of the outermost ones, in standard deviations of the estimate
ARROW_GAIN, LEAST_SPREAD = 3.0, 1e-4


class Guess(nn.Module):
    """Least squares give each centre, and the other parameters are smooth functions of that.

    Args:
        features, context: how many values a row has, and how many condition it.
        params: of the mixture, for each coordinate.

    Attributes:
        spread: of each coordinate around its centre.
    """

    slopes: Tensor
    mean: Tensor
    explained: Tensor
    spread: Tensor

    def __init__(self, features: int, context: int, params: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(params, features, BUMPS))
        self.register_buffer("slopes", torch.zeros(2, context + 1, features))
        for name, start in {"mean": 0.0, "explained": 1.0, "spread": 1.0}.items():
            self.register_buffer(name, torch.full((features,), start))

    def initialize(self, places: Tensor, period: Tensor, context: Tensor) -> None:
        """`places` are the distances from the lower bounds."""
        angles = places * math.tau / period.where(period > 0, 1)
        arrows = ARROW_GAIN * torch.stack([angles.cos(), angles.sin()])
        wanted = arrows.where(period > 0, torch.stack([places, 0 * places]))
        given = (context - context.mean(0)).double()
        ridge = torch.eye(given.shape[1]).to(given) * given.shape[1] / len(given)
        self.slopes[:, 1:] = torch.linalg.solve(given.T @ given + ridge, given.T @ wanted.double())
        self.slopes[:, 0] = wanted.mean(1) - context.mean(0) @ self.slopes[:, 1:]
        centre = self.centres(context)[0]
        self.mean.copy_(centre.mean(0))
        self.explained.copy_(centre.std(0, correction=0).clamp(min=LEAST_SPREAD))
        self.spread.copy_((places - centre).std(0, correction=0).clamp(min=LEAST_SPREAD))

    def centres(self, context: Tensor) -> Tensor:
        """The mixture's first two parameters, (2, rows, features)."""
        return self.slopes[:, :1] + context @ self.slopes[:, 1:]

    def forward(self, centre: Tensor) -> Tensor:
        """What to add to each parameter, (params, rows, features)."""
        place = ((centre - self.mean) / self.explained).clamp(-2 * REACH, 2 * REACH)
        bumps = torch.linspace(-REACH, REACH, BUMPS, device=centre.device)[:, None, None]
        shares = (-((place - bumps) * (BUMPS - 1) / (2 * REACH)).square()).softmax(0)
        return torch.einsum("pfb,brf->prf", self.weight, shares)
