"""history.csv: one row for each validation, with the diagnostics that the config asks for."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Callback, Trainer

from flowzoo.data.dataset import Rows
from flowzoo.flow.flow import Flow
from flowzoo.registry import complete, factory
from flowzoo.report.evaluation import TrueDensity, divergence
from flowzoo.runfolder import HISTORY
from flowzoo.tables.files import write_table

MEASURED_ROWS, MEASURED_ROWS_FOR_EACH_FEATURE = 256, 4
SECONDS_BETWEEN_WRITES = 1


class Measurements:
    """The `wanted` diagnostics, and KL where the truth is known. Made before training starts."""

    def __init__(self, flow: Flow, val: Rows, wanted: list[Any], truth: TrueDensity = None) -> None:
        self.flow = flow
        self.rows = val[: max(MEASURED_ROWS, MEASURED_ROWS_FOR_EACH_FEATURE * flow.features)]
        true = truth(val.values) if truth else None
        self.true_mean = None if true is None else float(true.mean())
        self.diagnostics = [factory("diagnostic", complete("diagnostic", d))(flow) for d in wanted]

    def __call__(self, figures: dict[str, Any]) -> dict[str, float]:
        flow, found, encoded = self.flow, {}, []
        if self.true_mean is not None:
            kl = math.inf if figures["outside"] else self.true_mean - figures["log_prob"]
            found = divergence(kl)
        with torch.inference_mode(False), torch.no_grad():
            for start in range(0, len(self.rows), flow.chunk_rows) if self.diagnostics else ():
                part = self.rows[start : start + flow.chunk_rows]
                context = None if part.context is None else part.context.to(flow.device)
                x = flow.codec.encode(part.values.to(flow.device))[0]
                encoded.append((flow.cast(x), flow.encode_context(context)))
            for diagnostic in self.diagnostics:
                found |= diagnostic.measure(encoded)
        return found


class History(Callback):
    """Writes its rows to `folder`, if there is one, and sends them to `report`."""

    def __init__(
        self,
        started: float,
        batch_size: int,
        measure: Measurements,
        folder: Path | None,
        report: Callable[[list[dict[str, Any]]], None],
    ) -> None:
        self.started, self.batch_size, self.measure = started, batch_size, measure
        self.folder, self.report = folder, report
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
        if time.monotonic() > self.written + SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        self.written = time.monotonic()
        if self.folder and self.rows:
            write_table([pd.DataFrame(self.rows).convert_dtypes()], self.folder / HISTORY)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]
        self.started = time.perf_counter() - state_dict["seconds"]
