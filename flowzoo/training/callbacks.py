"""What a run keeps while it trains: the best weights, the history and a checkpoint."""

import csv
import io
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from flowzoo.data.runfolder import CHECKPOINT, HISTORY, write_text
from flowzoo.files import replacing

SECONDS_BETWEEN_CHECKPOINTS = 45


class KeepBest(Callback):
    """Holds the weights of the best validation so far, and stops a run that has diverged."""

    def __init__(self) -> None:
        self.weights: dict[str, Tensor] = {}
        self.rank = [-math.inf, -math.inf]
        self.step = 0
        self.diverged: int | None = None

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures = pl_module.latest
        # The mean leaves out rows that have no density, so having fewer of those comes first.
        rank = [-figures["outside"], figures["log_prob"]]
        if math.isnan(figures["log_prob"]):
            self.diverged, trainer.should_stop = trainer.global_step, True
        elif rank > self.rank:
            self.rank, self.step = rank, trainer.global_step
            self.weights = {k: v.clone() for k, v in pl_module.flow.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("weights", "rank", "step", "diverged")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


class History(Callback):
    """One row for each validation, in history.csv and wherever `report` sends it."""

    def __init__(
        self,
        folder: Path | None,
        started: float,
        measure: Callable[[dict[str, Any]], dict[str, float]],
        report: Callable[[dict[str, Any]], None],
    ) -> None:
        self.folder, self.started, self.measure, self.report = folder, started, measure, report
        self.rows: list[dict[str, Any]] = []
        self.written = 0.0

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures = pl_module.latest
        if not trainer.is_global_zero:
            return
        row = {
            "epoch": trainer.current_epoch + (trainer.global_step > 0),
            "step": trainer.global_step,
            "seconds": round(time.perf_counter() - self.started, 3),
            "train_log_prob": figures.get("train_log_prob"),
            "val_log_prob": figures["log_prob"],
            **self.measure(figures),
        }
        self.rows.append(row)
        self.report(row)
        if time.monotonic() > self.written + 1:
            self.write()

    def write(self) -> None:
        self.written = time.monotonic()
        if self.folder and self.rows:
            text = io.StringIO()
            writer = csv.DictWriter(text, self.rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(self.rows)
            write_text(self.folder / HISTORY, text.getvalue())

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]


class Checkpoints(Callback):
    """Lightning's checkpoint, after the first epoch and then after an epoch now and then."""

    def __init__(self, folder: Path) -> None:
        self.path, self.due = folder / CHECKPOINT, 0.0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.strategy.broadcast(time.monotonic() >= self.due):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes through the temporary folder, which may be on another file system."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            torch.save(checkpoint, file)
