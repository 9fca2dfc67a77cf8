"""What becomes of a trained flow: its best weights, its figures and its files."""

import warnings
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from flowzoo import media, runfolder
from flowzoo.data.dataset import RunData
from flowzoo.errors import Diverged, FlowzooError
from flowzoo.flow.flow import Flow
from flowzoo.report.calibrating import calibration
from flowzoo.report.evaluation import evaluate, gain
from flowzoo.runs.callbacks import KeepBest
from flowzoo.runs.history import History
from flowzoo.runs.preparing import Prepared
from flowzoo.runs.tracking import Tracker
from flowzoo.runs.trainer import hardware

FEW_VALIDATION_ROWS = 1000


def restore_best(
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
        and len(data.val) < FEW_VALIDATION_ROWS
        and gain(flow, best.weights, untrained, data.val, floor) < 1
    ):
        best.weights, best.step = untrained, 0
    if best.diverged is not None:
        warnings.warn(
            f"Training diverged by step {best.diverged}, so the model went back to the weights of "
            f"step {best.step}. Try a lower learning rate.",
            Diverged,
            stacklevel=1,
        )
    flow.load_state_dict(best.weights | best.side)
    flow.finish(data.val.values, data.val.context)


def calibrate(flow: Flow, data: RunData) -> None:
    """Give the flow what `outliers` needs. A failure here must not cost the trained model."""
    try:
        flow.calibration = calibration(flow, data.val, data.train)
    except Exception as error:
        warnings.warn(f"The model cannot give p-values for outliers: {error!r}", stacklevel=1)


def measure(run: Prepared, trainer: Trainer, best: KeepBest, seconds: float) -> dict[str, Any]:
    """What metrics.json holds."""
    metrics: dict[str, Any] = {
        "fit_seconds": seconds,
        "processes": trainer.world_size,
        "hardware": hardware(trainer.strategy.root_device),
        "parameters": sum(weight.numel() for weight in run.flow.parameters()),
        "steps": trainer.global_step,
        "best_step": best.step,
        "diverged_at_step": best.diverged,
    }
    for name, rows in {"val": run.data.val, "test": run.data.test}.items():
        if rows is not None:
            metrics[name] = evaluate(run.flow, rows, media.true_density(run.config.data))
    return metrics


def write_results(
    run: Prepared,
    folder: Path,
    metrics: dict[str, Any],
    history: History,
    tracker: Tracker,
    pictures: bool,
) -> dict[str, Any]:
    """Returns the metrics as they are written."""
    run.flow.save(folder / runfolder.MODEL)
    history.write()
    tracker.log(history.rows)
    if pictures:
        from flowzoo.report.assessment import assess
        from flowzoo.report.page import write_report

        try:
            found = assess(run.flow.cpu(), run.data, metrics)
            metrics = metrics | {"report": found.summary()}
            write_report(run.flow, run.data, history.rows, metrics, found, folder, tracker.picture)
        except FlowzooError:
            raise
        except Exception as error:
            warnings.warn(f"The model is saved, but its report failed: {error!r}", stacklevel=1)
    tracker.artifact(folder / runfolder.MODEL)
    tracker.finish(metrics)
    runfolder.write_text(folder / runfolder.METRICS, runfolder.as_json(metrics))
    return metrics
