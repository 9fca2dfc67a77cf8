"""One training run, from a checked config to a trained flow and its run folder."""

import signal
import sys
import time
import warnings
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback

from flowzoo.analysis.diagnostics import Diagnostics
from flowzoo.analysis.evaluation import evaluate, gain, score_floor
from flowzoo.config.settings import Facts, RunConfig, module_settings
from flowzoo.data import runfolder
from flowzoo.data.dataset import RunData
from flowzoo.data.loading import check_trainable, fingerprint, load_data
from flowzoo.data.sources import true_density
from flowzoo.errors import FlowzooError
from flowzoo.flow.assembly import assemble
from flowzoo.flow.codecs import ImageCodec, TableCodec
from flowzoo.flow.flow import Flow
from flowzoo.flow.modelfile import model_path, read_model
from flowzoo.training import resuming
from flowzoo.training.callbacks import Averaging, History, KeepBest, copy_of
from flowzoo.training.checkpoints import AtomicCheckpointIO, Checkpoints, Stopped
from flowzoo.training.datamodules import RowsDataModule
from flowzoo.training.module import FlowModule
from flowzoo.training.optimizers import make_optimizer
from flowzoo.training.processes import exiting_on_signals, is_child, tied_to_parent
from flowzoo.training.progress import ProgressBar, show_columns
from flowzoo.training.tracking import Tracker
from flowzoo.training.trainer import (
    check_trainer,
    hardware,
    is_first_process,
    make_trainer,
    quiet_lightning,
    settle_schedule,
)


@dataclass
class Run:
    """What to train and where to write it; after `train`, also what came of it.

    Attributes:
        data, val: rows in memory, in the place of the config's files.
        numbered: `folder` is only a name, and gets a number if it is taken.
        resume: go on with the run in `folder`, if it holds one.
        pictures: whether to draw the samples and write the report.
        metrics: what metrics.json holds. Only the first of several processes has any.
        offline_record: the folder that `wandb sync` would upload.
    """

    config: RunConfig
    folder: Path | None = None
    data: Any = None
    val: Any = None
    numbered: bool = False
    resume: bool = False
    progress: bool = True
    pictures: bool = True
    metrics: dict[str, Any] = field(default_factory=dict, init=False)
    offline_record: Path | None = field(default=None, init=False)

    def train(self) -> Flow:
        """Nothing is written until the config, the data and the model have passed their checks."""
        try:
            with ExitStack() as self._exit, torch.random.fork_rng([]), quiet_lightning():
                return self._train()
        except Stopped as stop:
            if is_child():  # any other status would make Lightning kill the first process
                sys.exit(0)
            if stop.step is not None and self._first:
                command = f"flowzoo fit --resume --out {self.folder}"
                print(f"Stopped at step {stop.step:,}. Continue with: {command}", file=sys.stderr)
            raise (
                KeyboardInterrupt if stop.number == signal.SIGINT else SystemExit(128 + stop.number)
            ) from None

    def _train(self) -> Flow:
        check_trainer(self.config.trainer)
        self._first = is_first_process(self.config.trainer)
        folder = self.folder
        resumed = bool(self.resume and folder and (folder / runfolder.CONFIG).exists())
        if folder and self._first and not (resumed or self.numbered):
            runfolder.check_free(folder)
        checkpoints = Checkpoints(None, self.config.seed)
        self._exit.enter_context(tied_to_parent())
        self._exit.enter_context(checkpoints.catching_signals())
        started = time.perf_counter()
        torch.manual_seed(self.config.seed)
        data, flow = self._read()
        config = self.config
        if folder and resumed and (folder / runfolder.METRICS).exists():
            resuming.check_same_run(folder, config, fingerprint(data))
            self.metrics = runfolder.read_json(folder / runfolder.METRICS) if self._first else {}
            self._say("This run has already finished.")
            return read_model(folder / runfolder.MODEL)

        assert isinstance(config.data.batch_size, int)
        batches = RowsDataModule(data.train, data.val, None, config.data.batch_size, config.seed)
        make_optimizer(flow, config.optim)  # refuses a flow with nothing to train
        if config.model.get("weights") is None:
            sample = batches.shuffled()
            flow.initialize(sample.values, sample.context)
            del sample
        untrained = copy_of(flow) if config.optim.patience else None
        diagnostics = Diagnostics(flow, data.val, config.metrics, true_density(config.data))
        best = KeepBest(config.optim.patience)
        history = History(started, config.data.batch_size, diagnostics.measure)
        callbacks: list[Callback] = [best, history]
        callbacks += [Averaging(config.optim.average)] if config.optim.average else []
        callbacks += [ProgressBar()] if self.progress else []
        tracker = self._open_folder(data, resumed, history) if folder and self._first else None
        checkpoints.path = self.folder and self.folder / runfolder.CHECKPOINT
        last = (
            checkpoints.path if resumed and checkpoints.path and checkpoints.path.exists() else None
        )
        if resumed:
            step = AtomicCheckpointIO().load_checkpoint(last)["global_step"] if last else 0
            self._say(f"Resuming from step {step}.")
        trainer = make_trainer(config.trainer, [*callbacks, checkpoints])
        module = FlowModule(flow, **module_settings(config.optim))
        module.floor = score_floor(flow, data.val)
        if trainer.world_size > 1:
            self._exit.enter_context(exiting_on_signals(unless=lambda: checkpoints.training))
        trainer.fit(module, datamodule=batches, ckpt_path=last, weights_only=True)
        if module.losses:  # steps since the last validation
            trainer.validate(module, datamodule=batches, verbose=False)
        seconds = history.seconds
        _restore_best(flow.to(trainer.strategy.root_device), best, untrained, data, module.floor)
        if self._first:
            self.metrics = {
                "fit_seconds": seconds,
                "processes": trainer.world_size,
                "hardware": hardware(trainer.strategy.root_device),
                "parameters": sum(weight.numel() for weight in flow.parameters()),
                "steps": trainer.global_step,
                "best_step": best.step,
                "diverged_at_step": best.diverged,
            }
            for name, rows in {"val": data.val, "test": data.test}.items():
                if rows is not None:
                    self.metrics[name] = evaluate(flow, rows, true_density(config.data))
        if tracker:
            self._write_results(flow, data, history, tracker)
        return flow.cpu()

    def _say(self, message: str) -> None:
        if self._first and self.progress:
            print(message, file=sys.stderr)

    def _read(self) -> tuple[RunData, Flow]:
        """The data and the flow to train on them, with the config settled for their size."""
        config = self.config
        weights = config.model.get("weights")
        trained = None if weights is None else read_model(model_path(str(weights)))
        data = load_data(
            config.data, config.seed, self.data, self.val, trained.codec if trained else None
        )
        check_trainable(data)
        codec, rows = data.codec, len(data.train)
        images, features = isinstance(codec, ImageCodec), torch.Size(codec.shape).numel()
        facts = Facts(images, features, rows, codec.context, codec.discrete)
        self.config = config = config.for_data(facts)
        settle_schedule(config, facts)
        if trained and config.data.kinds:
            raise FlowzooError("A trained model keeps its columns' kinds. Leave data.kinds out.")
        if trained and trained.architecture != config.architecture:
            raise FlowzooError(
                "A trained model keeps its layers and its prior. Leave them as they are."
            )
        if isinstance(codec, TableCodec):
            codec.scaling = config.model["scaling"]
            if self.progress and self._first and config.data.dataset is None:
                show_columns(codec, data.left_out)
        return data, trained or assemble(config.architecture, codec)

    def _open_folder(self, data: RunData, resumed: bool, history: History) -> Tracker:
        assert self.folder is not None
        self.folder = history.folder = self._exit.enter_context(
            runfolder.held(self.folder, self.numbered)
        )
        identify = resuming.check_same_run if resumed else resuming.start
        tracker = Tracker(
            self.config, self.folder, identify(self.folder, self.config, fingerprint(data))
        )
        self._exit.callback(tracker.finish, None)
        history.report, self.offline_record = tracker.log, tracker.offline_record
        return tracker

    def _write_results(self, flow: Flow, data: RunData, history: History, tracker: Tracker) -> None:
        assert self.folder is not None
        flow.save(self.folder / runfolder.MODEL)
        history.write()
        tracker.log(history.rows)
        if self.pictures:
            from flowzoo.analysis.report import write_report

            try:
                write_report(flow, data, history.rows, self.metrics, self.folder, tracker.picture)
            except FlowzooError:
                raise
            except Exception as error:
                warnings.warn(f"The model is saved, but its report failed: {error!r}", stacklevel=1)
        tracker.artifact(self.folder / runfolder.MODEL)
        tracker.finish(self.metrics)
        runfolder.write_text(self.folder / runfolder.METRICS, runfolder.as_json(self.metrics))


def _restore_best(
    flow: Flow, best: KeepBest, untrained: dict[str, Any] | None, data: RunData, floor: float
) -> None:
    if not best.weights:
        raise FlowzooError(
            "No validation gave a finite likelihood. Look for extreme values in the data."
        )
    flow.eval().zero_grad()
    # The best of many looks at a few rows can be luck, so it must clearly beat the start.
    if (
        untrained
        and len(data.val) < 1000
        and gain(flow, best.weights, untrained, data.val, floor) < 1
    ):
        best.weights, best.step = untrained, 0
    if best.diverged is not None:
        warnings.warn(
            f"Training diverged by step {best.diverged}, so the model went back to the weights of "
            f"step {best.step}. Try a lower learning rate.",
            stacklevel=1,
        )
    flow.load_state_dict(best.weights)
    flow.finish(data.val.values, data.val.context)
