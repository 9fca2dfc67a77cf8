"""How odd a table's row is.

Likelihood alone gives most weight to the thinnest directions, so three signs are added up: a low
likelihood, a latent value far out, and a long way to the model's own samples. A conditional model
has no samples without a context, and goes by the first two.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.flow.chain import cut
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import Calibration, latent_of, stored
from flowzoo.tables.outliers.peers import Neighbours, own_samples
from flowzoo.tables.states import ORDINARY

WEIGHTS = (0.25, 0.25, 0.5)  # of the likelihood, the latent value and the distance
NEIGHBOURS = 3
FEWEST_SAMPLES, MOST_SAMPLES = 128, 2048
SOFT_SPREADS = 4  # beyond so many, oddness grows by its logarithm
LEAST_SPREAD = 0.05  # where nearly all samples tie


class Fitted(NamedTuple):
    """What the model's own samples say of the signs.

    A gap or a shared value has a probability where other values have a density, so a row on a cap
    would always look usual, or never. Taking off what it adds on average undoes that.

    Attributes:
        gaps: (signs, columns): what a gap adds to each sign.
        shared: what a shared value adds to the surprise, for each column.
        rarity: the log-odds against a shared value, for each column.
        center, spread: of each sign, after that.
    """

    gaps: Tensor
    shared: Tensor
    rarity: Tensor
    center: Tensor
    spread: Tensor


class Oddness:
    """Rows are on the flow's device, and keep their dtype, since float32's 0.1 is the level 0.1."""

    def __init__(self, flow: Flow, neighbours: Neighbours | None, fitted: Fitted) -> None:
        self.flow, self.neighbours, self.fitted = flow, neighbours, fitted
        self.codec: Any = flow.codec

    @classmethod
    def restore(cls, flow: Flow, calibration: Calibration) -> "Oddness":
        def tensor(name: str, *shape: int) -> Tensor:
            return calibration.tensor(name, *shape, device=flow.device)

        count = int(tensor("samples").nan_to_num().clamp(FEWEST_SAMPLES, MOST_SAMPLES))
        neighbours = None if flow.codec.context else Neighbours(flow, own_samples(flow, count))
        signs, width = len(WEIGHTS) - (neighbours is None), flow.codec.row_shape[0]
        shapes = (signs, width), (width,), (width,), (signs,), (signs,)
        parts = (tensor(name, *shape) for name, shape in zip(Fitted._fields, shapes, strict=True))
        return cls(flow, neighbours, Fitted(*parts))

    def __call__(self, rows: Tensor, context: Tensor | None, comparing: bool = False) -> Tensor:
        """About 0 for a usual row, and infinite for one without a density.

        For `comparing` one value of a cell with another, a shared value's rarity counts.
        """
        (gaps, shared), fitted = _flags(self.flow, rows), self.fitted
        signs = _signs(self.flow, self.neighbours, rows, context) - gaps @ fitted.gaps.T
        signs[:, 0] -= shared @ (fitted.shared - fitted.rarity * comparing)
        standard = (signs - fitted.center) / fitted.spread
        weights = standard.new_tensor(WEIGHTS[: standard.shape[1]])
        total = (standard @ weights / weights.sum() / SOFT_SPREADS).asinh()
        return total.where(total.isfinite(), torch.inf)


def _flags(flow: Flow, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Which cells are empty, and which have a shared value among numbers that are not shared."""
    codec: Any = flow.codec
    mixed = torch.tensor([not (c.levels or c.span) for c in codec.columns], device=rows.device)
    shared = (codec.forms.states(rows) != ORDINARY) & mixed & ~rows.isnan()
    return rows.isnan().double(), shared.double()


def _signs(
    flow: Flow, neighbours: Neighbours | None, rows: Tensor, context: Tensor | None, own: int = 0
) -> Tensor:
    """(rows, signs). With `own`, the rows are the samples, and none is its own neighbour."""
    parts = []
    for start in range(0, len(rows), size := flow.chunk_rows):
        x, correction = flow.codec.encode(rows[start : start + size])
        latent = latent_of(flow, x, flow.encode_context(cut(context, start, start + size)))
        parts.append(-torch.stack([latent.log_prob + correction, latent.log_prior], 1))
    if neighbours is None:
        return torch.cat(parts)
    distances = neighbours.nearest(rows, NEIGHBOURS + own)[0][:, own:]
    return torch.cat([torch.cat(parts), distances.mean(1, keepdim=True)], 1)


def _effects(flags: Tensor, signs: Tensor) -> Tensor:
    """(flags, signs), by regression. One that few rows have is drawn toward 0."""
    found = signs.new_zeros(flags.shape[1], signs.shape[1])
    varying = flags.amax(0) > flags.amin(0)
    centred = flags[:, varying] - flags[:, varying].mean(0)
    ridge = centred.T @ centred + torch.eye(centred.shape[1], device=flags.device)
    found[varying] = torch.linalg.solve(ridge, centred.T @ signs)
    return found


def _fit(flow: Flow, samples: Tensor, signs: Tensor) -> Fitted:
    finite = signs.isfinite().all(1)
    samples, signs = samples[finite], signs[finite]
    gaps, shared = _flags(flow, samples)
    of_gaps = _effects(gaps, signs)
    signs = signs - gaps @ of_gaps
    of_shared = _effects(shared, signs)[:, 0]
    signs[:, 0] -= shared @ of_shared
    rarity = -((shared.sum(0) + 0.5) / (len(samples) + 1)).logit()
    center = signs.median(0).values
    spread = (signs - center).abs().mean(0).clamp(min=LEAST_SPREAD)
    return Fitted(of_gaps.T, of_shared, rarity, center, spread)


def calibrate(flow: Flow, held: Rows, seen: int) -> Calibration:
    """`held` rows come in random order. With the training rows, they are `seen` in all."""
    rows = held.values.to(flow.device)
    context = None if held.context is None else held.context.to(flow.device)
    count = min(max(len(held), FEWEST_SAMPLES), MOST_SAMPLES)
    given = None if context is None else context[torch.arange(count) % len(context)]
    samples = own_samples(flow, count, given)
    neighbours = Neighbours(flow, samples) if context is None else None
    fitted = _fit(flow, samples, _signs(flow, neighbours, samples, given, own=1))
    kept = {"samples": count} | {name: stored(part) for name, part in fitted._asdict().items()}
    return Calibration.of(Oddness(flow, neighbours, fitted)(rows, context), held.weight, seen, kept)
