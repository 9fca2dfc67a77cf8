"""Batches sliced from tensors. Order and noise follow from the seed and the position alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

EVALUATION_VALUES = 1 << 22


class Batch(NamedTuple):
    """`share` turns this process's sum of losses into its part of the global batch's mean."""

    rows: Tensor
    context: Tensor | None = None
    noise: Tensor | None = None
    share: float | None = None


@dataclass
class Rows:
    values: Tensor
    context: Tensor | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Tensor | slice) -> "Rows":
        return Rows(self.values[index], None if self.context is None else self.context[index])


def derived_seed(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0])


def generator(*key: int) -> torch.Generator:
    return torch.Generator().manual_seed(derived_seed(*key))


@dataclass
class TrainingBatches:
    """Shuffled batches of `size` rows, of which this process takes every `processes`-th.

    The rows left over after the last full batch wait for another epoch's shuffle.
    """

    rows: Rows
    size: int
    seed: int
    noisy: bool
    rank: int
    processes: int
    position: int = 0

    def __len__(self) -> int:
        return len(self.rows) // self.size

    def __iter__(self) -> Iterator[Batch]:
        epoch, first = divmod(self.position, len(self))
        order = torch.randperm(len(self.rows), generator=generator(self.seed, 0, epoch))
        mine = slice(self.rank, None, self.processes)
        for start in range(first * self.size, len(self) * self.size, self.size):
            part, noise = self.rows[order[start : start + self.size][mine]], None
            if self.noisy:
                # Drawn for the global batch, so it is the same on any number of processes.
                source = generator(self.seed, 1, self.position)
                noise = torch.rand(self.size, *part.values.shape[1:], generator=source)[mine]
            self.position += 1
            yield Batch(part.values, part.context, noise, self.processes / self.size)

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
            yield Batch(part.values, part.context)
