"""Rows of the model's own that are like a given row. Nothing here depends on the global seed."""

import copy
import math
import threading
from typing import Any

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.chain import cut, rows_at_once
from flowzoo.flow.flow import Flow
from flowzoo.tables.columns import Column

SEED = 0
SOFT_SPREADS = 2  # beyond so many standard deviations, a number counts by its logarithm
MOST_LABELS = 32  # of one column; the others share a coordinate
DISTANCES_AT_ONCE = 1 << 20
_GENERATOR = threading.Lock()


def own_samples(flow: Flow, count: int, context: Tensor | None = None) -> Tensor:
    """`count` rows. If there is a context, it has as many."""
    given = flow.encode_context(context)
    return _decoded(flow, _latent_draws(flow, count, given), given)


def drawn_for(flow: Flow, context: Tensor, count: int) -> Tensor:
    """(rows, count, columns): samples for each context, all from the same latent draws."""
    given = flow.encode_context(context)
    assert given is not None
    given = given.nan_to_num(1, 1, 1)
    blank = torch.zeros_like(given[:1])
    shift = (flow.prior(given).mean - flow.prior(blank).mean).nan_to_num(0, 0, 0)
    z = _latent_draws(flow, count, blank) + shift.expand(len(given), -1)[:, None]
    rows = _decoded(flow, z.flatten(0, 1), given.repeat_interleave(count, 0))
    return rows.unflatten(0, (len(context), count))


def _latent_draws(flow: Flow, count: int, given: Tensor | None) -> Tensor:
    """Drawn on the CPU, so that they are the same on every device."""
    prior = copy.deepcopy(flow.prior).cpu()
    with _GENERATOR, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(SEED)
        return prior.tempered(count, None if given is None else given.cpu(), 1.0).to(flow.device)


def _decoded(flow: Flow, z: Tensor, given: Tensor | None) -> Tensor:
    """A wild value is pulled in. `Flow.sample` would draw again, which can take many rounds."""
    size, parts = rows_at_once(flow.layers.inverse_footprint, flow.device), []
    for start in range(0, len(z), size):
        with torch.autocast(flow.device.type, enabled=False):
            x = flow.untransform(
                flow.cast(z[start : start + size]), cut(given, start, start + size)
            )
        parts.append(flow.codec.polished(flow.codec.decode(x)).double())
    return flow.codec.tamed(torch.cat(parts))


class Neighbours:
    """Samples, and the distance to them.

    A number counts in standard deviations near the middle of its column and by its logarithm far
    out, so that no long tail drowns the other columns. A label or a gap is a coordinate of 0 or 1.
    """

    def __init__(self, flow: Any, samples: Tensor) -> None:
        columns: list[Column] = flow.codec.columns
        self.samples = samples = samples[~samples.isinf().any(1)]
        if len(samples) < 2:
            raise FlowzooError("The model's samples are not finite.")
        self.numbers = [i for i, column in enumerate(columns) if not column.labelled]
        self.gapped = [i for i in self.numbers if columns[i].missing]
        numbers = samples[:, self.numbers]
        self.center = numbers.nanmean(0).nan_to_num()
        spread = (numbers - self.center).square().nanmean(0).sqrt()
        varies = (numbers > numbers.nan_to_num(math.inf).amin(0)).any(0)
        self.scale = spread.where(varies, 1)
        self.labels = {}
        for i in (i for i, column in enumerate(columns) if column.labelled):
            labels, counts = samples[:, i].nan_to_num(math.inf).unique(return_counts=True)
            self.labels[i] = labels[counts.argsort(descending=True, stable=True)[:MOST_LABELS]]
        self.points = self._points(samples)

    def _points(self, rows: Tensor) -> Tensor:
        standard = ((rows[:, self.numbers] - self.center) / self.scale).nan_to_num()
        softened = SOFT_SPREADS * (standard / SOFT_SPREADS).asinh()
        parts = [softened, rows[:, self.gapped].isnan()]
        for i, labels in self.labels.items():
            hot = rows[:, i, None].nan_to_num(math.inf) == labels
            parts.append(torch.cat([hot, ~hot.any(1, keepdim=True)], 1))
        return torch.cat(parts, 1).double()

    def nearest(self, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The distances to each row's nearest samples, and their places: (rows, count)."""
        count, size = min(count, len(self.points)), DISTANCES_AT_ONCE // len(self.points)
        found = [
            torch.cdist(self._points(part), self.points).topk(count, largest=False)
            for part in rows.split(size)
        ]
        return torch.cat([f.values for f in found]), torch.cat([f.indices for f in found])
