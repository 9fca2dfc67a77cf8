"""What the network sees of the cells, and the network."""

from collections.abc import Callable, Generator
from contextlib import nullcontext
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, silu

from flowzoo import Conditioner, Variables, coarse
from flowzoo_plugins.conditioners.masked import INPUT_LIMIT, Masked, Stream, clipped

NARROWEST_BIN = 0.01
MOST_MINOR_INPUTS = 96  # a few recurring values are often codes, each with its own meaning
SIZE_WITH_TWO_LEVELS = 4  # with the states for a new label and an empty cell


def slots(variables: Variables, most_apart: int = 0) -> tuple[Tensor, list[int]]:
    """Each state's place among its column's inputs or outputs, and how many each column has.

    A column's minor states share the last place, if there are more than `most_apart`.

    Args:
        variables: the columns.
        most_apart: as above.
    """
    places, counts = [], []
    for minor in variables.minor.split(variables.sizes):
        minor = minor & (minor.sum() > most_apart)
        major = int((~minor).sum())
        places.append(((~minor).cumsum(0) - 1).masked_fill(minor, major))
        counts.append(major + bool(minor.any()) if len(minor) > 1 else 0)
    return torch.cat(places), counts


class Inputs(nn.Module):
    """For each column: its state one-hot, two standardized values, and a code over quantile bins.

    The code rises from −½ to ½ across each bin (Gorishniy et al. 2022, arXiv 2203.05556).

    Args:
        variables: the columns.
        bins: how many each ranked column has.
    """

    slot: Tensor
    edges: Tensor
    ranked: Tensor
    has_value: Tensor
    places: Tensor

    def __init__(self, variables: Variables, bins: int) -> None:
        super().__init__()
        slot, counts = slots(variables, MOST_MINOR_INPUTS)
        ranked = torch.zeros(len(variables), dtype=torch.bool)
        ranked[variables.ranked] = True
        has_value = ranked | (torch.tensor(variables.sizes) == SIZE_WITH_TWO_LEVELS)
        ranked &= torch.tensor(variables.sizes) != SIZE_WITH_TWO_LEVELS  # its state says it all
        ranked[variables.numbered] = True
        self.sizes = (torch.tensor(counts) + ranked * (2 + bins)).tolist()
        self.starts = [0, *accumulate(self.sizes)]
        self.before = [0, *ranked.cumsum(0).tolist()]
        starts = torch.tensor(self.starts[:-1])
        buffers = {
            # Without states a column writes its 1 where its first value then goes.
            "slot": slot + starts[variables.owner],
            "has_value": has_value,
            "ranked": ranked.nonzero()[:, 0],
            "places": (starts + torch.tensor(counts))[ranked, None] + torch.arange(2 + bins),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        self.register_buffer("edges", torch.linspace(-2, 2, bins + 1).repeat(len(self.ranked), 1))

    def initialize(self, t: Tensor) -> None:
        """Fit the bins to standardized values, (rows, columns)."""
        shares = torch.linspace(0.002, 0.998, self.edges.shape[1]).to(t)
        if len(self.ranked):
            # Half by quantile and half evenly, so that ties do not take all the bins.
            edges = t[:, self.ranked].nanquantile(shares, dim=0).nan_to_num().T
            edges = (edges + torch.lerp(edges[:, :1], edges[:, -1:], shares)) / 2
            self.edges.copy_(coarse(edges, torch.ones_like(edges)))

    def forward(self, states: Tensor, t: Tensor, residual: Tensor, at: slice) -> Tensor:
        """(inputs, rows) for the columns `at`. `states` count among those of all columns."""
        start, own = self.starts[at.start], slice(self.before[at.start], self.before[at.stop])
        inputs = self.edges.new_zeros(self.starts[at.stop] - start, len(states))
        inputs.scatter_(0, self.slot[states.T] - start, 1.0)
        values = torch.stack([t.T, residual.T], 1)[self.ranked[own] - at.start].to(inputs)
        present, values = (
            values[:, :1].isfinite(),
            values.nan_to_num().clamp(-INPUT_LIMIT, INPUT_LIMIT),
        )
        edges = self.edges[own, :, None]
        widths = edges.diff(dim=1).clamp(min=NARROWEST_BIN)
        code = ((values[:, :1] - edges[:, :-1]) / widths).clamp(0, 1) - 0.5
        values = torch.cat([values, code * present], 1).flatten(0, 1)
        return inputs.index_copy(0, self.places[own].flatten() - start, values)


class Network(Conditioner):
    """Gated residual blocks, from (inputs, rows) to (outputs, rows), with a linear path beside.

    Args:
        inputs, outputs: how many each column has.
        context: how many values condition each row.
        width, blocks: of the hidden layers.
        dropout: the share of each block's units that training drops.
        ordered: a column's outputs see only the columns before it (MADE). Otherwise they see all.
    """

    def __init__(
        self,
        inputs: list[int],
        outputs: list[int],
        context: int,
        width: int,
        blocks: int,
        dropout: float,
        ordered: bool,
    ) -> None:
        super().__init__((sum(inputs),), (sum(outputs),), 1, context)
        count, self.counts, self.dropout = len(outputs), outputs, dropout
        self.inputs, columns = sum(inputs), torch.arange(count) * ordered
        seen = (columns + ordered).repeat_interleave(torch.tensor(inputs))
        seen = torch.cat([torch.zeros(context, dtype=torch.long), seen])
        lowest = 0 if context or count == 1 else 1
        hidden = (lowest + torch.arange(width) * (count - lowest) // width) * ordered
        self.ends = torch.searchsorted(hidden, torch.arange(count), right=True).tolist()
        self.first = Masked(seen, hidden)
        self.inner = nn.ModuleList(
            Masked(hidden, hidden.repeat_interleave(2)) for _ in range(blocks)
        )
        self.outer = nn.ModuleList(Masked(hidden, hidden) for _ in range(blocks))
        self.last = Masked(hidden, columns.repeat_interleave(torch.tensor(outputs)), zero=True)

    def _hidden(self, h: Tensor, apply: Callable[[Any, Tensor], Tensor]) -> Tensor:
        for inner, outer in zip(self.inner, self.outer, strict=True):
            value, gate = apply(inner, h).unflatten(-2, (-1, 2)).unbind(-2)
            units = value * silu(gate)
            h = h + apply(
                outer, dropout(units, self.dropout) if self.training and self.dropout else units
            )
        return h

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        x = x if context is None else torch.cat([clipped(context), x])
        low = self.training and self.low_precision
        with torch.autocast(x.device.type, torch.bfloat16) if low else nullcontext():
            return self.last(self._hidden(self.first(x), lambda layer, h: layer(h))).to(x.dtype)

    def outputs_after(self, seen: list[Tensor], like: Tensor, context: Tensor | None) -> Tensor:
        """The outputs of the column that follows those `seen`, from a whole pass."""
        unseen = like.new_zeros(self.inputs - sum(map(len, seen)), len(like))
        return self(torch.cat([*seen, unseen]), context).split(self.counts)[len(seen)]

    def steps(self, like: Tensor, context: Tensor | None) -> Generator[Tensor, Tensor, None]:
        """Yield each column's outputs, and be sent its inputs. Each unit is computed once."""
        first, last = Stream(self.first, like, 1), Stream(self.last, like, 1)
        streams = {layer: Stream(layer, like, 1) for layer in (*self.inner, *self.outer)}
        first.add(clipped(like[:, :0], context))

        def apply(layer: Masked, x: Tensor) -> Tensor:
            streams[layer].add(x)
            return streams[layer].take(len(x) * layer.out_features // layer.in_features)

        for done, end, count in zip([0, *self.ends], self.ends, self.counts, strict=False):
            if end > done:
                last.add(self._hidden(first.take(end - done), apply))
            first.add((yield last.take(count)))
