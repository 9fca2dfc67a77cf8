"""Filling by sampling, for a model that gives only its joint density."""

from typing import cast

import torch
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.gaussian import Gaussian
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.filling.imputer import Imputer

PARTICLES = 128
PROPOSAL_ROWS = 4096
WIDENING = 1.8
CHUNK_VALUES = 1 << 20


class Sampling(Imputer):
    """Importance sampling from a widened Gaussian fit to the model, then Metropolis steps.

    It works in the codec's coordinates, where the unknown ones are those of the empty cells.
    """

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.codec = cast(SpreadCodec, flow.codec)
        self.proposal: Gaussian | None = None

    def fill(self, rows: Tensor, given: Tensor, draws: int | None) -> Tensor:
        particles = max(PARTICLES, 2 * (draws or 0))
        filled = rows[:, None].repeat(1, draws or 1, 1)
        if self.proposal is None or given.shape[1]:
            self.proposal = self._fit_proposal(given)
        size = max(1, CHUNK_VALUES // (particles * self.flow.features))
        for part in rows.isnan().sum(1).argsort(stable=True).split(size):  # more gaps, more steps
            found = self._explore(rows[part], given[part], particles)
            filled[part] = found[:, -draws:] if draws else self._centre(found)[:, None]
        return filled

    def _fit_proposal(self, given: Tensor) -> Gaussian:
        given = given[torch.randint(len(given), (PROPOSAL_ROWS,))]
        parts = []
        for part in given.split(self.flow.chunk_rows):
            z = self.flow.prior(self.context(part)).expand(torch.Size([len(part)])).sample()
            parts.append(self.flow.untransform(z, self.context(part)))
        proposal = Gaussian(self.flow.features + given.shape[1])
        proposal.initialize(torch.cat([torch.cat(parts).double(), given], 1))
        proposal.precision /= WIDENING
        return proposal

    def _explore(self, rows: Tensor, given: Tensor, particles: int) -> Tensor:
        """Draws of whole rows, (rows, draws, columns), of which the last are the best mixed."""
        assert self.proposal is not None
        codec, flow, count = self.codec, self.flow, len(rows)
        rows, given = (part.repeat_interleave(particles, 0) for part in (rows, given))
        gaps = rows.isnan()
        noise = torch.rand(len(rows), flow.features, dtype=torch.float64).clamp(min=1e-12)
        x, log_slope = codec.place(codec.cells.sort(rows), noise, codec.unit)
        free = x.isnan() | gaps[:, codec.owners]
        known = torch.cat([x.masked_fill(free, torch.nan), given], 1)
        pool, log_proposal = self.proposal.fill(known, torch.randn_like(known))
        pool = pool[:, : flow.features]

        def log_target(x: Tensor) -> Tensor:
            parts = zip(x.split(flow.chunk_rows), given.split(flow.chunk_rows), strict=True)
            density = torch.cat([flow.density(a.to(flow.dtype), self.context(b)) for a, b in parts])
            still_empty = (codec.decode(x).isnan() & gaps).any(1)
            return density.double().masked_fill(still_empty | density.isnan(), -torch.inf)

        def others() -> Tensor:
            return pool[(first + torch.randint(particles, (count, particles))).flatten()]

        target, first = log_target(pool), torch.arange(count)[:, None] * particles
        log_weight = target - log_proposal + log_slope.masked_fill(free, 0).sum(1)
        weights = log_weight.view(count, particles).clamp(min=-1e300).softmax(1)
        chosen = (first + weights.multinomial(particles, replacement=True)).flatten()
        x, target, kept = pool[chosen], target[chosen], []
        sweeps = min(4 + 2 * int(free.sum(1).max()), 40)
        for sweep in range(sweeps):
            # Steps of every size from a fiftieth of the proposal's spread to all of it.
            moved = x + (others() - others()) * free * (-4 * torch.rand(len(x), 1)).exp()
            proposed = log_target(moved)
            accept = torch.rand(len(x)).log() < proposed - target
            x, target = (
                torch.where(accept[:, None], moved, x),
                torch.where(accept, proposed, target),
            )
            if sweep >= sweeps - 4:
                kept.append(codec.decode(x).view(count, particles, -1))
        return torch.cat(kept, 1)

    def _centre(self, draws: Tensor) -> Tensor:
        categories = torch.tensor([column.kind == "category" for column in self.codec.columns])
        median = draws.nanmedian(1).values
        median[:, categories] = draws[..., categories].mode(1).values
        return median
