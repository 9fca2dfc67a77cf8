"""Checkpoints that a run can resume from exactly, and stopping cleanly on a signal."""

import io
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.training.batches import Stream, derived_seed

SECONDS_BETWEEN_CHECKPOINTS = 30
SECONDS_BETWEEN_VOTES = 0.5
SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """A signal ended the run. Lightning would turn KeyboardInterrupt into exit status 1."""

    def __init__(self, number: int, advice: str = "") -> None:
        self.number, self.advice = number, advice


class Signals:
    """Raises `Stopped` on SIGINT or SIGTERM. While `deferred`, the first is only noted."""

    def __init__(self) -> None:
        self.received, self.deferred = 0, False

    @contextmanager
    def caught(self) -> Iterator[None]:
        before = {number: signal.getsignal(number) for number in SIGNALS}
        self.install()
        try:
            yield
        finally:
            self.install(before)

    def install(self, handlers: dict[Any, Any] | None = None) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in (handlers or dict.fromkeys(SIGNALS, self._handle)).items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, frame: Any) -> None:
        if self.received or not self.deferred:
            raise Stopped(number)
        self.received = number


class Checkpoints(Callback):
    """Saves after the first epoch, then twice a minute, and on SIGINT or SIGTERM before stopping.

    All processes must save at the same step, so they vote, about twice a second.
    """

    def __init__(self, path: Path | None, seed: int, signals: Signals) -> None:
        self.path, self.seed, self.signals = path, seed, signals
        self.saved = self.between_epochs = False
        self.last_save = self.last_vote = time.monotonic()
        self.steps, self.steps_between_votes = 0, 1

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: Any) -> None:
        # With max_steps, Lightning would end a finished epoch again, and count that as another.
        epochs = checkpoint["loops"]["fit_loop"]["epoch_progress"]
        self.between_epochs = epochs["total"]["processed"] == epochs["total"]["started"]
        for counts in epochs.values() if self.between_epochs else ():
            counts["completed"] = counts["processed"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.between_epochs:
            trainer.fit_loop.epoch_loop.restarting = False
        self.signals.install()  # over Lightning's own
        self.signals.deferred, self.saved = True, trainer.global_step > 0
        self.last_save = self.last_vote = time.monotonic()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.path = None  # a checkpoint from here would resume past an early stop
        self._vote(trainer, save=False)
        self.signals.deferred = False

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, _: int) -> None:
        # A layer that draws random numbers then draws the same ones after a resume.
        place = batch.place
        torch.default_generator.manual_seed(
            derived_seed(self.seed, Stream.LAYERS, place.position, place.rank)
        )

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, out: Any, batch: Any, index: int
    ) -> None:
        self.steps += 1
        # Not just before a validation, nor with gradients half accumulated: neither would resume.
        validating = (index + 1) % trainer.val_check_batch == 0  # type: ignore[operator]
        last = index + 1 == trainer.num_training_batches or trainer.global_step == trainer.max_steps
        accumulating = (index + 1) % trainer.accumulate_grad_batches
        if self.steps >= self.steps_between_votes and not (validating or last or accumulating):
            self._vote(trainer, save=False)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.should_stop and trainer.global_step != trainer.max_steps:
            self._vote(trainer, save=not self.saved)
            self.saved = True

    def _vote(self, trainer: Trainer, save: bool) -> None:
        now = time.monotonic()
        pace = SECONDS_BETWEEN_VOTES * max(self.steps, 1) / max(now - self.last_vote, 1e-3)
        due = save or now > self.last_save + SECONDS_BETWEEN_CHECKPOINTS
        votes = [self.signals.received, due, -min(max(1, int(pace)), 2 * self.steps_between_votes)]
        if trainer.world_size > 1:
            ballot = torch.tensor(votes, device=trainer.strategy.root_device)
            torch.distributed.all_reduce(ballot, torch.distributed.ReduceOp.MAX)
            votes = ballot.tolist()
        self.steps, self.steps_between_votes, self.last_vote = 0, -votes[2], now
        if self.path and (votes[0] or votes[1]):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.last_save = time.monotonic()
        if votes[0]:
            if not (self.path and trainer.is_global_zero):
                raise Stopped(votes[0])
            command = f"flowzoo fit --resume --out {self.path.parents[1]}"
            raise Stopped(
                votes[0], f"Stopped at step {trainer.global_step:,}. Continue with: {command}"
            )


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes through the temporary folder, which may be on another file system."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # torch would hide why a write failed
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            file.write(content.getbuffer())
            file.flush()
            os.fsync(file.fileno())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            return torch.load(path, "cpu", weights_only=True)
        except Exception as error:
            raise FlowzooError(
                f"The checkpoint {path} is damaged. Delete it to resume from the first step."
            ) from error
