"""DataModules for tables and images that are held in memory."""

from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from flowzoo import media
from flowzoo.config.settings import DataSettings
from flowzoo.data import split
from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Codec
from flowzoo.flow.flow import Flow
from flowzoo.training.batches import EvaluationBatches, Stream, TrainingBatches, generator

INITIALIZATION_VALUES = 1 << 28
INITIALIZATION_ROWS = 1 << 18


class RowsDataModule(LightningDataModule):
    """`batch_size` counts the rows of one step over all processes."""

    def __init__(
        self, train: Rows, val: Rows, test: Rows | None, batch_size: int, seed: int
    ) -> None:
        super().__init__()
        weight = None if train.weight is None else (train.weight / train.weight.mean()).float()
        self.train, self.val, self.test = Rows(train.values, train.context, weight), val, test
        self.batch_size, self.seed = min(batch_size, len(train)), seed
        self._batches: TrainingBatches | None = None
        self._resumed_at = 0

    def shuffled(self) -> Rows:
        """As many training rows as initialization may use, in a random order and by weight."""
        most = min(INITIALIZATION_VALUES // self.train.values[0].numel(), INITIALIZATION_ROWS)
        source = generator(self.seed, Stream.INITIALIZATION)
        rows = self.train[torch.randperm(len(self.train), generator=source)[:most]]
        if rows.weight is None:
            return rows
        # Systematic resampling, which repeats or drops a row no more than its weight demands.
        totals = rows.weight.double().cumsum(0)
        points = (torch.randperm(len(rows), generator=source) + 0.5) / len(rows) * totals[-1]
        return rows[torch.searchsorted(totals, points.double()).clamp(max=len(rows) - 1)]

    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def train_dataloader(self) -> TrainingBatches:
        rank, processes = self._place()
        if self.batch_size < processes:
            raise FlowzooError(
                f"A batch of {self.batch_size} is too small for {processes} processes."
            )
        start, self._resumed_at = self._resumed_at, 0
        self._batches = TrainingBatches(
            self.train, self.batch_size, self.seed, rank, processes, start
        )
        return self._batches

    # Lightning restores a loader's own state too late once a schedule has asked for its length.
    def state_dict(self) -> dict[str, Any]:
        return self._batches.state_dict() if self._batches else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resumed_at = state_dict.get("position", 0)

    def val_dataloader(self) -> EvaluationBatches:
        return EvaluationBatches(self.val, *self._place())

    def test_dataloader(self) -> EvaluationBatches:
        if self.test is None:
            raise FlowzooError("This DataModule was given no test data.")
        return EvaluationBatches(self.test, *self._place())

    def predict_dataloader(self) -> EvaluationBatches:
        return self.val_dataloader() if self.test is None else self.test_dataloader()


class _FromData(RowsDataModule):
    """What the DataModules for tables and for images share."""

    medium: str

    def __init__(
        self,
        train: Any,
        val: Any = None,
        test: Any = None,
        batch_size: int = 256,
        val_fraction: float = 0.1,
        seed: int = 0,
        flow: Flow | None = None,
    ) -> None:
        data = train[0] if isinstance(train, tuple) else train
        codec = flow.codec if flow else media.medium(self.medium).codec_of(data)
        self.names = [name for name, _, _ in codec.summary()]
        rows = _rows(train, codec, "training")
        if val is None:
            order = split.shuffled(len(rows), seed, split.repeat_keys(rows))
            rows, held = split.split(rows[torch.from_numpy(order)], val_fraction)
        else:
            held = _rows(val, codec, "validation")
        tested = None if test is None else _rows(test, codec, "test")
        super().__init__(rows, held, tested, batch_size, seed)


def _rows(data: Any, codec: Codec, name: str) -> Rows:
    # The labels of images are named, and the codec reads them itself.
    paired = isinstance(data, tuple) and not (codec.given and codec.medium == media.IMAGE)
    data, context = data if paired else (data, None)
    rows = media.read_for(codec, data, DataSettings())
    media.check_trainable(codec, rows, name)
    if context is not None:
        rows.context = _rows(context, media.medium(media.TABLE).codec_of(context), name).values
        if len(rows.context) != len(rows):
            raise FlowzooError(f"There are {len(rows)} rows but {len(rows.context)} contexts.")
    return rows


class TableDataModule(_FromData):
    """Rows of numbers, from DataFrames, arrays, tensors or files.

    Args:
        train, val, test: each is data, a path, or a pair of data and context.
        batch_size: the rows of one step, over all processes.
        val_fraction: the share of `train` to hold out, without `val`.
        seed: of that split, and of the batches.
        flow: read a table by this flow's columns, which may be categories or have empty cells.
    """

    medium = media.TABLE


class ImageDataModule(_FromData):
    """8-bit images, from arrays, tensors or folders.

    Args:
        train, val, test: each is data, a path, or a pair of data and context.
        batch_size: the rows of one step, over all processes.
        val_fraction: the share of `train` to hold out, without `val`.
        seed: of that split, and of the batches.
        flow: read a table by this flow's columns, which may be categories or have empty cells.
    """

    medium = media.IMAGE
