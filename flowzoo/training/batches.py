"""Batches sliced from tensors. Order and noise follow from the seed and the position alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flowzoo.data.dataset import Rows

EVALUATION_VALUES = 1 << 20


class Stream(IntEnum):
    """What random numbers are for. Each use has a sequence of its own."""

    ORDER, NOISE, INITIALIZATION, LAYERS, OBJECTIVE = 0, 1, 2, 4, 5


def derived_seed(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0])


def generator(*key: int) -> torch.Generator:
    return torch.Generator().manual_seed(derived_seed(*key))


class Place(NamedTuple):
    """Where a process's rows lie: every `processes`-th from `rank`, of the batch at `position`."""

    seed: int
    position: int
    size: int
    rank: int
    processes: int

    def noise(self, shape: tuple[int, ...], stream: int = Stream.NOISE) -> Tensor:
        """Drawn for the global batch, so a row's is the same on any number of processes."""
        source = generator(self.seed, stream, self.position)
        return torch.rand(self.size, *shape, generator=source)[self.rank :: self.processes]


class Batch(NamedTuple):
    rows: Tensor
    context: Tensor | None = None
    weight: Tensor | None = None
    place: Place | None = None


@dataclass
class TrainingBatches:
    """Shuffled batches of `size` rows, of which this process takes every `processes`-th.

    The rows left over after the last full batch wait for another epoch's shuffle.
    """

    rows: Rows
    size: int
    seed: int
    rank: int
    processes: int
    position: int = 0

    def __len__(self) -> int:
        return len(self.rows) // self.size

    def __iter__(self) -> Iterator[Batch]:
        current = -1
        for _ in range(len(self)):
            epoch, place = divmod(self.position, len(self))
            if epoch != current:
                current = epoch
                order = torch.randperm(
                    len(self.rows), generator=generator(self.seed, Stream.ORDER, epoch)
                )
            start = place * self.size
            part = self.rows[order[start + self.rank : start + self.size : self.processes]]
            where = Place(self.seed, self.position, self.size, self.rank, self.processes)
            self.position += 1
            yield Batch(part.values, part.context, part.weight, where)

    def state_dict(self) -> dict[str, int]:
        return {"position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.position = state["position"]


@dataclass
class EvaluationBatches:
    """Each row once, with no padding. Every process gets as many batches, though some be empty."""

    rows: Rows
    rank: int
    processes: int

    @property
    def _starts(self) -> range:
        size = max(1, EVALUATION_VALUES // self.rows.values.shape[1:].numel())
        return range(0, len(self.rows), size)

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Batch]:
        for start in self._starts:
            part = self.rows[start + self.rank : start + self._starts.step : self.processes]
            yield Batch(part.values, part.context, part.weight)
