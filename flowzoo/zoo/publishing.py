"""Writing a folder that a static host can serve: a manifest, and its files."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from flowzoo import runfolder
from flowzoo.config.recipes import compose, data_settings
from flowzoo.config.settings import DataSettings, Facts
from flowzoo.config.yamlio import literal, read_yaml, resolve
from flowzoo.downloads import sha256
from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.flow.flow import Flow
from flowzoo.flow.saving import write_model
from flowzoo.media import load_data, named_dataset, read_for, read_model, true_density
from flowzoo.registry import entries
from flowzoo.report.evaluation import evaluate
from flowzoo.zoo import cache
from flowzoo.zoo.catalog import Listed, catalog, find_weights, is_zoo_name
from flowzoo.zoo.manifest import FOLDER, MANIFEST, Weights, read_manifest, write_manifest


def measure(flow: Flow, settings: DataSettings) -> dict[str, Any]:
    """The figures on `data.test`, or on the test split of the data set."""
    rows = None
    if settings.test is not None:
        rows = read_for(flow.codec, settings.test, settings)
    elif settings.dataset is not None:
        rows = load_data(settings, 0, codec=flow.codec).test
    if rows is None:
        raise FlowzooError("There are no test data to measure the model on. Add data.test=FILE.")
    figures = evaluate(flow, rows, true_density(settings))
    return {key: round(v, 6) if isinstance(v, float) else v for key, v in figures.items()}


def measure_again(weights: Weights, path: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    settings = data_settings({"data": {"dataset": literal(weights.data)}}, overrides)
    return measure(read_model(path), settings)


def _recipe_of(name: str, config: dict[str, Any], flow: Flow, rows: int) -> str | None:
    """`name`, if the recipe of that name gives the run's config."""
    facts = Facts.of(flow.codec, rows)
    for entry in entries("recipe"):
        if entry.name == name:
            fresh = compose(read_yaml(entry.value), None, {}, lambda _: facts.images).for_data(
                facts
            )
            same = fresh.seed == config["seed"] and all(
                value in ("auto", config[section].get(key, value))
                for section in ("data", "model", "optim", "trainer")
                for key, value in fresh.tree()[section].items()
                if key != "root"
            )
            return name if same else None
    return None


def _from_run(
    run: Path, draft: Path, half: bool, credit: str | None, overrides: dict[str, Any]
) -> Weights:
    """Write the run's model to `draft`, and describe that file."""
    if not (run / runfolder.METRICS).is_file():
        raise FlowzooError("This is not the folder of a finished run.")
    name = run.resolve().name
    write_model(read_model(runfolder.model_path(run)), draft, half)
    weights = Weights(name, f"{name}.safetensors", sha256(draft), draft.stat().st_size)
    stored, metrics = (
        read_yaml(run / runfolder.CONFIG),
        runfolder.read_json(run / runfolder.METRICS),
    )
    flow, settings = read_model(draft), data_settings(stored, overrides)
    dataset, recipe = named_dataset(settings), None
    if dataset:
        rows = len(load_data(settings, stored["seed"], codec=flow.codec).train)
        recipe = _recipe_of(name, resolve(stored), flow, rows)
    processes = f"{metrics['processes']} × " if metrics["processes"] > 1 else ""
    return replace(
        weights,
        model=(flow.architecture or {})["name"],
        recipe=recipe,
        data=settings.dataset if settings.test is None else None,
        credit=credit or (dataset.credit if dataset else ""),
        parameters=metrics["parameters"],
        hardware=processes + metrics.get("hardware", "not recorded"),
        seconds=round(metrics["fit_seconds"], 1),
        test=measure(flow, settings),
    )


def publish(
    folder: Path,
    models: list[str],
    half: bool = False,
    credit: str | None = None,
    overrides: dict[str, Any] | None = None,
) -> list[Weights]:
    """Add zoo models or finished runs to the folder; by default, the whole zoo.

    Nothing is written until every model has passed, and no entry or file is ever changed.
    """
    if (folder / runfolder.CONFIG).exists() and (folder / runfolder.MODEL).exists():
        raise FlowzooError(f"{folder} is a run. Name the target first: zoo publish DIR {folder}.")
    runs = [Path(model).expanduser() for model in models if not is_zoo_name(model)]
    if (half or credit or overrides) and not runs:
        raise FlowzooError("A zoo model is copied as it is. The options are for runs.")
    items = [find_weights(m) for m in models if is_zoo_name(m)] if models else _whole_zoo()
    new = [(item.weights, item.file()) for item in items]
    with tempfile.TemporaryDirectory() as scratch:
        for i, run in enumerate(runs):
            draft = Path(scratch, str(i))
            try:
                new.append((_from_run(run, draft, half, credit, overrides or {}), draft))
            except FlowzooError as error:
                raise FlowzooError(f"{run}: {error}") from error
        # Outside the folder, which is to be served as it is.
        lock = cache.folder_of(str(folder.resolve())).with_suffix(".lock")
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock):
            _add(folder, new)
    return [weights for weights, _ in new]


def _whole_zoo() -> list[Listed]:
    listed, failures = catalog()
    if failures:
        raise FlowzooError(" ".join(["Some of the zoo cannot be listed.", *failures]))
    return listed


def _add(folder: Path, new: list[tuple[Weights, Path]]) -> None:
    path = folder / MANIFEST
    listed = {weights.name: weights for weights in read_manifest(path)} if path.exists() else {}
    for weights, _ in new:
        target, before = folder / FOLDER / weights.file, listed.setdefault(weights.name, weights)
        taken = {other.sha256 for other in listed.values() if other.file == weights.file}
        taken |= {sha256(target)} if target.is_file() else set()
        if before != weights or taken != {weights.sha256}:
            raise FlowzooError(
                f"{folder} already has another '{weights.name}' or {weights.file}. Rename the "
                "run's folder, or remove the old entry and its file."
            )
    for weights, source in new:
        with replacing(folder / FOLDER / weights.file) as draft:
            shutil.copyfile(source, draft)
    write_manifest(list(listed.values()), path)
