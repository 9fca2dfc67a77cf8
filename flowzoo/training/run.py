"""One training run, from a checked config to a trained flow and its run folder."""

import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.utilities.rank_zero import rank_zero_only

from flowzoo.analysis.diagnostics import Diagnostics
from flowzoo.analysis.evaluation import evaluate
from flowzoo.config.settings import Facts, RunConfig
from flowzoo.config.yamlio import to_yaml
from flowzoo.data import runfolder
from flowzoo.data.dataset import Splits
from flowzoo.data.sources import true_density
from flowzoo.errors import FlowzooError
from flowzoo.flow.assembly import assemble
from flowzoo.flow.codecs import Codec, ImageCodec, TableCodec
from flowzoo.flow.flow import Flow
from flowzoo.training.callbacks import Checkpoints, History, KeepBest
from flowzoo.training.datamodules import ImageDataModule, TableDataModule
from flowzoo.training.module import FlowModule
from flowzoo.training.optimizers import make_optimizer
from flowzoo.training.progress import ProgressBar
from flowzoo.training.tracking import Tracker
from flowzoo.training.trainer import check_trainer, make_trainer, quiet_lightning, settle_schedule


@dataclass
class Run:
    """`metrics` is what metrics.json holds. Only the first of several processes has any."""

    flow: Flow
    metrics: dict[str, Any]


def train(
    config: RunConfig,
    read: Callable[[], Splits],
    folder: Path | None,
    progress: bool = True,
    pictures: bool = True,
) -> Run:
    """Nothing is written until the config, the data and the model have passed their checks."""
    check_trainer(config.trainer)
    writes = folder if rank_zero_only.rank == 0 else None  # type: ignore[attr-defined]
    if writes:
        runfolder.check_free(writes)
    started = time.perf_counter()
    with torch.random.fork_rng([]), quiet_lightning():
        torch.manual_seed(config.seed)
        splits = read()
        facts = Facts(splits.columns is None, splits.train[0].numel(), len(splits.train))
        config = config.for_data(facts)
        flow, data = _prepare(config, splits)
        diagnostics = Diagnostics(flow, data.val.values, config.metrics, true_density(config.data))
        tracker: Tracker | None = None
        best = KeepBest()
        history = History(
            writes, started, diagnostics.measure, lambda r: tracker and tracker.log(r)
        )
        callbacks: list[Callback] = [best, history]
        callbacks += [Checkpoints(folder)] if folder else []
        callbacks += [ProgressBar()] if progress else []
        trainer = make_trainer(config.trainer, callbacks)
        module = FlowModule(flow, **asdict(config.optim))
        if writes:
            runfolder.claim(writes, to_yaml(config.tree()))
            tracker = Tracker(config, writes)
        metrics: dict[str, Any] = {}
        try:
            trainer.fit(module, datamodule=data)
            if module.losses:  # steps since the last validation
                trainer.validate(module, datamodule=data, verbose=False)
            seconds = time.perf_counter() - started
            _restore_best(flow.to(trainer.strategy.root_device), best, data)
            if trainer.is_global_zero:
                metrics = {
                    "fit_seconds": seconds,
                    "processes": trainer.world_size,
                    "parameters": sum(weight.numel() for weight in flow.parameters()),
                    "steps": trainer.global_step,
                    "best_step": best.step,
                    "diverged_at_step": best.diverged,
                }
                for name, rows in {"val": data.val, "test": data.test}.items():
                    if rows is not None:
                        metrics[name] = evaluate(flow, rows.values, true_density(config.data))
            if writes:
                flow.save(writes / runfolder.MODEL)
                history.write()
                runfolder.write_text(writes / runfolder.METRICS, runfolder.as_json(metrics))
                if pictures:
                    _draw(flow, data.train.values, writes)
        finally:
            if tracker:
                tracker.finish(metrics)
    return Run(flow.cpu(), metrics)


def _prepare(config: RunConfig, splits: Splits) -> tuple[Flow, TableDataModule | ImageDataModule]:
    settle_schedule(config, len(splits.train))
    options: dict[str, Any] = {"batch_size": config.data.batch_size, "seed": config.seed}
    parts = splits.train, splits.val, splits.test
    data: TableDataModule | ImageDataModule
    codec: Codec
    if splits.columns is None:
        data = ImageDataModule(*parts, **options)
        codec = ImageCodec(tuple(splits.train.shape[1:]), 0)
    else:
        data = TableDataModule(*parts, **options)
        codec = TableCodec(splits.columns, 0, config.model["scaling"])
    flow = assemble(config.architecture, codec)
    make_optimizer(flow, config.optim)  # refuses a flow with nothing to train
    flow.initialize(data.shuffled().values)
    return flow, data


def _restore_best(flow: Flow, best: KeepBest, data: TableDataModule | ImageDataModule) -> None:
    if not best.weights:
        raise FlowzooError(
            "No validation gave a finite likelihood. Look for extreme values in the data."
        )
    if best.diverged is not None:
        warnings.warn(
            f"Training diverged by step {best.diverged}, so the model has the weights of step "
            f"{best.step}. Try a lower learning rate.",
            stacklevel=1,
        )
    flow.load_state_dict(best.weights)
    flow.zero_grad()
    flow.eval().finish(data.val.values)


def _draw(flow: Flow, rows: torch.Tensor, folder: Path) -> None:
    from flowzoo.analysis.pictures import draw_samples, draw_spectrum

    draw_samples(flow, rows, folder / runfolder.SAMPLES)
    draw_spectrum(flow, folder / runfolder.SPECTRUM)
