"""Running a grid of configs over several seeds."""

import hashlib
import json
import multiprocessing
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from flowzoo import runfolder
from flowzoo.api import configure
from flowzoo.config.recipes import Plan
from flowzoo.config.settings import RunConfig
from flowzoo.config.studies import Cell, read_study
from flowzoo.errors import Diverged, FlowzooError
from flowzoo.report.study_figures import draw_figure
from flowzoo.tables.files import write_table

RESULTS = "results.csv"


def run_study(
    name: str,
    out: Path,
    overrides: Mapping[str, Any],
    workers: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[pd.DataFrame, list[str]]:
    """Run the cells that `out` lacks, then write results.csv and the figures.

    Returns the results, one row for each cell, and the names of the axes.
    """
    overrides = dict(overrides)
    study = read_study(name, overrides.pop("seeds", overrides.pop("seed", None)))
    if (out / RESULTS).exists() and not (out / "cells").is_dir():
        raise FlowzooError(f"{out} holds a {RESULTS} that no study wrote. Choose another --out.")
    cells, plans = study.cells(overrides), {}
    folders = []
    for cell in cells:  # every config is checked before any work starts
        plan = configure(study.source, None, {"wandb.group": Path(name).stem} | cell.overrides)
        config = plan.config
        if (config.trainer.get("devices", 1), config.trainer.get("num_nodes", 1)) != (1, 1):
            raise FlowzooError("A study's cell runs in one process. Use --workers to run several.")
        folders.append(out / "cells" / _folder_name(cell, config))
        plans[folders[-1]] = plan
    missing = {f: plan for f, plan in plans.items() if not (f / runfolder.METRICS).exists()}
    done = len(plans) - len(missing)
    on_progress(done, len(plans))
    for _ in _run_cells(missing, workers):
        on_progress(done := done + 1, len(plans))

    histories = [pd.read_csv(folder / runfolder.HISTORY) for folder in folders]
    results = pd.DataFrame(map(_result, cells, folders, histories))
    results = results[[*study.axes(), *(c for c in results if c not in study.axes())]]
    write_table([results], out / RESULTS)
    curves = pd.concat(h.assign(**cell.labels) for cell, h in zip(cells, histories, strict=True))
    for key, figure in study.figures.items():
        table = results if figure.x in study.axes() else curves
        draw_figure(table, study.axes(), figure, out / f"{key}.png")
    return results, study.axes()


def _folder_name(cell: Cell, config: RunConfig) -> str:
    """The labels, and a digest of all that decides the result, so a changed cell runs anew."""
    files = [Path(file) for file in (config.data.path, config.data.val, config.data.test) if file]
    stamps = [(file.stat().st_size, file.stat().st_mtime) for file in files if file.exists()]
    decisive = [config.tree() | {"wandb": None}, config.architecture, stamps]
    digest = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:10]
    labels = "_".join(re.sub(r"[^\w.]+", "-", str(label)) for label in cell.labels.values())
    return f"{labels[:100]}_{digest}"


def _run_cells(plans: dict[Path, Plan], workers: int | None) -> Iterator[None]:
    """Yield as each cell ends. Small models gain more from processes than from threads."""
    cores = torch.get_num_threads()
    workers = min(workers or (1 if torch.cuda.is_available() else cores), len(plans))
    if workers <= 1:
        yield from map(_run_cell, plans, plans.values())
        return
    spawn, threads = multiprocessing.get_context("spawn"), (max(1, cores // workers),)
    pool = ProcessPoolExecutor(workers, spawn, torch.set_num_threads, threads)
    try:
        for future in as_completed([pool.submit(_run_cell, *item) for item in plans.items()]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_cell(folder: Path, plan: Plan) -> None:
    from flowzoo.runs.run import Run

    with warnings.catch_warnings(action="ignore", category=Diverged):  # results.csv records it
        Run(plan, folder, resume=True, progress=False, pictures=False).train()


def _result(cell: Cell, folder: Path, history: pd.DataFrame) -> dict[str, Any]:
    """The kept model's metrics, and as final_* the last row of the history."""
    metrics = runfolder.read_json(folder / runfolder.METRICS)
    row = dict(cell.labels)
    for key, value in metrics.items():
        row |= (
            {f"{key}_{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
    last = history.iloc[-1].drop(["epoch", "step", "seconds", "rows_per_second"])
    return row | {f"final_{key}": value for key, value in last.items()} | {"run": folder.name}
