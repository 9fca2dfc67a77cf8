"""DataModules for tables and images that are held in memory."""

from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.data.encoding import faults
from flowzoo.data.loading import held_out_count, read_for
from flowzoo.data.sources import get_frame, get_images
from flowzoo.errors import FlowzooError
from flowzoo.flow.codecs import Codec, ImageCodec, TableCodec, plain_columns
from flowzoo.flow.flow import Flow
from flowzoo.training.batches import EvaluationBatches, TrainingBatches, generator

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
        source = generator(self.seed, 2)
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
    """Each of `train`, `val` and `test` is data, a path, or a pair of data and context.

    Without `val`, `val_fraction` of the training rows are held out. With `flow`, a table is read
    by that flow's columns, which may be categories or have empty cells.
    """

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
        codec = flow.codec if flow else self._codec(train[0] if isinstance(train, tuple) else train)
        rows, held, tested = (
            None if part is None else _rows(part, codec) for part in (train, val, test)
        )
        assert rows is not None
        self.names = [column.name for column in getattr(codec, "columns", [])]
        if held is None:
            order = torch.randperm(len(rows), generator=generator(seed, 3))
            count = held_out_count(len(rows), val_fraction)
            rows, held = rows[order[count:]], rows[order[:count]]
        super().__init__(rows, held, tested, batch_size, seed)

    def _codec(self, data: Any) -> Codec:
        raise NotImplementedError


def _plain_codec(data: Any) -> TableCodec:
    return TableCodec(plain_columns(list(get_frame(data, DataSettings()).columns)))


def _rows(data: Any, codec: Codec) -> Rows:
    labelled = isinstance(codec, ImageCodec) and codec.given
    data, context = data if isinstance(data, tuple) and not labelled else (data, None)
    rows = read_for(codec, data, DataSettings())
    for reason, where in (faults(codec, rows) if isinstance(codec, TableCodec) else {}).items():
        raise FlowzooError(f"In row {int(where.nonzero()[0]) + 1}, {reason}.")
    if context is not None:
        rows.context = _rows(context, _plain_codec(context)).values
        if len(rows.context) != len(rows):
            raise FlowzooError(f"There are {len(rows)} rows but {len(rows.context)} contexts.")
    return rows


class TableDataModule(_FromData):
    """Rows of numbers, from DataFrames, arrays, tensors or files."""

    def _codec(self, data: Any) -> Codec:
        return _plain_codec(data)


class ImageDataModule(_FromData):
    """8-bit images, from arrays, tensors or folders."""

    def _codec(self, data: Any) -> Codec:
        return ImageCodec(tuple(get_images(data, DataSettings()).pixels.shape[1:]))
