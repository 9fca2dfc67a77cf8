"""One training run, from a plan to a trained flow and its run folder."""

import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback

from flowzoo import media, runfolder
from flowzoo.config.recipes import Plan
from flowzoo.config.settings import RunConfig, module_settings
from flowzoo.flow.flow import Flow
from flowzoo.report.evaluation import score_floor
from flowzoo.runs import results, resuming
from flowzoo.runs.callbacks import Averaging, KeepBest, copy_of
from flowzoo.runs.caller import borrowed_process
from flowzoo.runs.checkpoints import AtomicCheckpointIO, Checkpoints, Signals, Stopped
from flowzoo.runs.clusters import starts_processes
from flowzoo.runs.history import History, Measurements
from flowzoo.runs.preparing import Prepared, prepare
from flowzoo.runs.processes import exiting_on_signals, is_child, tied_to_parent
from flowzoo.runs.progress import ProgressBar, show_columns
from flowzoo.runs.tracking import Tracker, process_restored
from flowzoo.runs.trainer import make_trainer, trial_trainer
from flowzoo.runs.workers import in_workers, needs_workers
from flowzoo.training.datamodules import RowsDataModule
from flowzoo.training.module import FlowModule
from flowzoo.training.optimizers import make_optimizer


class Outcome(NamedTuple):
    """What came of a run.

    Attributes:
        metrics: what metrics.json holds. Only the first of several processes has any.
        offline_record: the folder that `wandb sync` would upload.
    """

    flow: Flow
    config: RunConfig
    folder: Path | None
    metrics: dict[str, Any]
    offline_record: Path | None = None


@dataclass(frozen=True)
class Run:
    """What to train, and where to write it.

    Attributes:
        folder: the run folder. Without it or `stem`, nothing is written.
        data, val: rows in memory, in the place of the config's files.
        stem: write to a new folder in runs/, named after this and the model.
        resume: go on with the run in `folder`, if it holds one.
        pictures: whether to draw the samples and write the report.
    """

    plan: Plan
    folder: Path | None = None
    data: Any = None
    val: Any = None
    stem: str | None = None
    resume: bool = False
    progress: bool = True
    pictures: bool = True

    def train(self) -> Outcome:
        """Nothing is written until the config, the data and the model have passed their checks."""
        try:
            with borrowed_process(), ExitStack() as stack:
                trial = trial_trainer(self.plan.config.trainer)
                if needs_workers(trial):
                    return in_workers(self.train, trial)
                stack.enter_context(tied_to_parent(starts_processes(trial)))
                return self._train(stack, trial.is_global_zero)
        except Stopped as stop:
            if stop.advice:
                print(stop.advice, file=sys.stderr)
            if is_child():  # any other status would make Lightning kill the first process
                sys.exit(0)
            raise (
                KeyboardInterrupt if stop.number == signal.SIGINT else SystemExit(128 + stop.number)
            ) from None

    def _train(self, stack: ExitStack, first: bool) -> Outcome:
        folder = self.folder
        resumed = bool(self.resume and folder and (folder / runfolder.CONFIG).exists())
        if folder and first and not resumed:
            runfolder.check_free(folder)
        signals, started, talks = Signals(), time.perf_counter(), first and self.progress
        for context in (signals.caught(), process_restored()):
            stack.enter_context(context)
        torch.manual_seed(self.plan.config.seed)
        run = config, data, flow = prepare(
            self.plan, self.data, self.val, folder if resumed else None
        )
        if talks and config.data.dataset is None:
            show_columns(data)
        if folder and resumed and (folder / runfolder.METRICS).exists():
            resuming.check_same_run(folder, config, data)
            _say("This run has already finished.", talks)
            metrics = runfolder.read_json(folder / runfolder.METRICS) if first else {}
            return Outcome(media.read_model(folder / runfolder.MODEL), config, folder, metrics)

        batches = _started(run)
        measure = Measurements(flow, data.val, config.metrics, media.true_density(config.data))
        floor = score_floor(flow, data.val)
        module = FlowModule(flow, floor=floor, **module_settings(config.optim))
        untrained = copy_of(flow) if config.optim.patience else None
        folder, tracker = folder or self._new_folder(config), None
        if folder and first:
            folder = stack.enter_context(runfolder.held(folder, numbered=self.folder is None))
            identify = resuming.check_same_run if resumed else resuming.start
            run_id = identify(folder, config, data)
            tracker = Tracker(config, self.plan.overrides, folder, run_id)
            stack.callback(tracker.finish, None)
        checkpoint = folder and folder / runfolder.CHECKPOINT
        last = checkpoint if resumed and checkpoint and checkpoint.exists() else None
        if resumed:
            step = AtomicCheckpointIO().load_checkpoint(last)["global_step"] if last else 0
            _say(f"Resuming from step {step}.", talks)

        best = KeepBest(config.optim.patience)
        report = tracker.log if tracker else lambda rows: None
        history = History(started, batches.batch_size, measure, folder, report)
        callbacks: list[Callback] = [best, history]
        callbacks += [Averaging(config.optim.average)] if config.optim.average else []
        callbacks += [ProgressBar()] if self.progress else []
        callbacks += [Checkpoints(checkpoint, config.seed, signals)]
        trainer = make_trainer(config.trainer, callbacks)
        if trainer.world_size > 1:
            stack.enter_context(exiting_on_signals(unless=lambda: signals.deferred))
        trainer.fit(module, datamodule=batches, ckpt_path=last, weights_only=True)
        if module.losses:  # steps since the last validation
            trainer.validate(module, datamodule=batches, verbose=False)
        seconds = history.seconds

        results.restore_best(flow.to(trainer.strategy.root_device), best, untrained, data, floor)
        results.calibrate(flow, data)
        metrics = results.measure(run, trainer, best, seconds) if first else {}
        if folder and tracker:
            metrics = results.write_results(run, folder, metrics, history, tracker, self.pictures)
        record = tracker.offline_record if tracker else None
        return Outcome(flow.cpu(), config, folder, metrics, record)

    def _new_folder(self, config: RunConfig) -> Path | None:
        if self.stem is None:
            return None
        name = Path(config.model["name"]).name
        return Path("runs", self.stem if name in self.stem.split("-") else f"{self.stem}-{name}")


def _started(run: Prepared) -> RowsDataModule:
    """The run's batches, with its flow fitted to them unless it is a trained one."""
    config, data, flow = run
    batches = RowsDataModule(data.train, data.val, None, int(config.data.batch_size), config.seed)
    make_optimizer(flow, config.optim)  # refuses a flow with nothing to train
    if config.model.get("weights") is None:
        sample = batches.shuffled()
        flow.initialize(sample.values, sample.context)
    return batches


def _say(message: str, talks: bool) -> None:
    if talks:
        print(message, file=sys.stderr)
