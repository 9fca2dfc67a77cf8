"""What a run keeps while it trains: averaged weights, the best weights and the history."""

import csv
import io
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from flowzoo.data.runfolder import HISTORY, write_text
from flowzoo.flow.flow import Flow

LEAST_PATIENCE = 100  # steps


def copy_of(flow: Flow) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in flow.state_dict().items()}


class Averaging(Callback):
    """Validation sees the weights' running mean over about the last `share` of the steps so far.

    Buffers are not averaged, and the window starts at one step, so nothing lags behind its start.
    """

    def __init__(self, share: float) -> None:
        self.share = share
        self.means: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.weights = [weight.detach() for weight in pl_module.parameters()]
        starts = self.means or self.weights
        self.means = [mean.to(pl_module.device, copy=True) for mean in starts]

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        torch._foreach_lerp_(self.means, self.weights, 1 / (1 + self.share * trainer.global_step))

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        for weight, mean in zip(pl_module.parameters(), self.means, strict=False):
            held = weight.detach().clone()
            weight.data.copy_(mean)
            mean.copy_(held)

    # Swapping again puts both back. This callback comes last, so the others have seen the means.
    on_validation_end = on_validation_start

    def state_dict(self) -> dict[str, Any]:
        return {"means": self.means}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.means = state_dict["means"]


class KeepBest(Callback):
    """Holds the best validation's weights. Stops a run that diverges, or that runs out of patience.

    `patience` is the share of the run's steps that may pass without a new best while the training
    rows score better than they did then. If they do not, the learning rate is still too high to
    tell, and the run goes on.
    """

    def __init__(self, patience: float | None) -> None:
        self.patience = patience
        self.weights: dict[str, Tensor] = {}
        self.score = -math.inf
        self.step, self.train = 0, -math.inf
        self.diverged: int | None = None

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures, step = pl_module.latest, trainer.global_step
        train = figures.get("train_log_prob", -math.inf)
        if math.isnan(figures["floored"]):
            self.diverged, trainer.should_stop = step, True
        elif figures["floored"] > self.score:
            self.score, self.step, self.weights = figures["floored"], step, copy_of(pl_module.flow)
            self.train = train
        elif self.patience and trainer.state.fn == "fit" and train > self.train:
            waited = step - self.step > max(
                self.patience * trainer.estimated_stepping_batches, LEAST_PATIENCE
            )
            trainer.should_stop |= waited

    def state_dict(self) -> dict[str, Any]:
        kept = ("weights", "score", "step", "train", "diverged")
        return {name: getattr(self, name) for name in kept}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


class History(Callback):
    """One row for each validation, in history.csv and wherever `report` sends it."""

    def __init__(
        self, started: float, batch_size: int, measure: Callable[[dict[str, Any]], dict[str, float]]
    ) -> None:
        self.started, self.batch_size, self.measure = started, batch_size, measure
        self.folder: Path | None = None
        self.report: Callable[[list[dict[str, Any]]], None] = lambda rows: None
        self.rows: list[dict[str, Any]] = []
        self.written = 0.0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures, step = pl_module.latest, trainer.global_step
        # Lightning validates once more when it resumes at the end of an epoch.
        if not trainer.is_global_zero or (self.rows and self.rows[-1]["step"] == step):
            return
        row = {
            "epoch": trainer.current_epoch + (step > 0 and trainer.state.fn == "fit"),
            "step": step,
            "seconds": round(self.seconds, 3),
            "rows_per_second": None,
            "train_log_prob": figures.get("train_log_prob"),
            "val_log_prob": figures["log_prob"],
            **self.measure(figures),
        }
        for before in self.rows[-1:]:
            elapsed = max(row["seconds"] - before["seconds"], 1e-3)
            rows = (step - before["step"]) * self.batch_size * trainer.accumulate_grad_batches
            row["rows_per_second"] = round(rows / elapsed)
        self.rows.append(row)
        self.report(self.rows)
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
        return {"rows": self.rows, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
        self.started = time.perf_counter() - state_dict["seconds"]
