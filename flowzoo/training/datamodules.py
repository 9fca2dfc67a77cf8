"""DataModules for tables and images that are held in memory."""

from typing import Any

import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from flowzoo.data.sources import as_images, as_table, held_out
from flowzoo.errors import FlowzooError
from flowzoo.flow.codecs import as_tensor
from flowzoo.training.batches import EvaluationBatches, Rows, TrainingBatches, generator

INITIALIZATION_VALUES = 1 << 28


class _InMemory(LightningDataModule):
    """Each of `train`, `val` and `test` is the data, or a pair of data and context.

    Without `val`, `val_fraction` of the training rows are held out. `batch_size` counts the rows
    of one step over all processes.
    """

    noisy = False

    def __init__(
        self,
        train: Any,
        val: Any = None,
        test: Any = None,
        batch_size: int = 256,
        val_fraction: float = 0.1,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.train = self._rows(train, "training")
        if val is None:
            kept, held = held_out(len(self.train), val_fraction, seed)
            self.train, self.val = self.train[kept], self.train[held]
        else:
            self.val = self._rows(val, "validation")
        self.test = None if test is None else self._rows(test, "test")
        self.batch_size, self.seed = min(batch_size, len(self.train)), seed

    def _values(self, data: Any, source: str) -> Tensor:
        raise NotImplementedError

    def _rows(self, data: Any, split: str) -> Rows:
        data, context = data if isinstance(data, tuple) else (data, None)
        values = self._values(data, f"the {split} data")
        if context is None:
            return Rows(values)
        context = as_table(as_tensor(context, "context"), f"the {split} context")[0]
        if len(context) != len(values):
            raise FlowzooError(f"There are {len(values)} {split} rows but {len(context)} contexts.")
        return Rows(values, context)

    def shuffled(self) -> Rows:
        """As many training rows as initialization may use, in a random order."""
        most = INITIALIZATION_VALUES // self.train.values[0].numel()
        return self.train[torch.randperm(len(self.train), generator=generator(self.seed, 2))[:most]]

    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def train_dataloader(self) -> TrainingBatches:
        rank, processes = self._place()
        if self.batch_size < processes:
            raise FlowzooError(
                f"A batch of {self.batch_size} is too small for {processes} processes."
            )
        return TrainingBatches(self.train, self.batch_size, self.seed, self.noisy, rank, processes)

    def val_dataloader(self) -> EvaluationBatches:
        return EvaluationBatches(self.val, *self._place())

    def test_dataloader(self) -> EvaluationBatches:
        if self.test is None:
            raise FlowzooError("This DataModule was given no test data.")
        return EvaluationBatches(self.test, *self._place())

    def predict_dataloader(self) -> EvaluationBatches:
        return self.val_dataloader() if self.test is None else self.test_dataloader()


class TableDataModule(_InMemory):
    """Rows of numbers, from DataFrames, arrays or tensors."""

    columns: list[str] | None = None

    def _values(self, data: Any, source: str) -> Tensor:
        values, self.columns = as_table(data, source, self.columns)
        return values


class ImageDataModule(_InMemory):
    """8-bit images, from arrays or tensors."""

    noisy = True

    def _values(self, data: Any, source: str) -> Tensor:
        return as_images(data, source)
