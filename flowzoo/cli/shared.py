"""Arguments and output that several commands have in common."""

import glob
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowzoo.cli.terminal import harmless
from flowzoo.errors import FlowzooError
from flowzoo.files import destination

if TYPE_CHECKING:
    from flowzoo.config.settings import DataSettings
    from flowzoo.data.dataset import Rows, RunData
    from flowzoo.flow.flow import Flow

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A zoo model's name, a run folder, a model file or a URL."
    ),
]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A data file or a folder of images.")]
NamedData = Annotated[
    str,
    typer.Argument(metavar="DATA", help="A data file, a folder of images or a data set's name."),
]
DataOptions = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="How to read it, as in data.encoding=latin-1."),
]
RowsOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", help=".csv, .parquet or .npy. Default: standard output."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[
    int | None, typer.Option(min=0, max=2**32 - 1, help="Makes the random draws repeatable.")
]


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def source_and_overrides(words: list[str] | None) -> tuple[str | None, dict[str, Any]]:
    """The optional first argument, and the KEY=VALUE words after it."""
    from flowzoo.config.overrides import parse_overrides

    words = list(words or [])
    if words and (not re.match(r"[\w.\[\]-]+=", words[0]) or os.path.exists(words[0])):  # noqa: PTH110
        return words[0], parse_overrides(words[1:])
    return None, parse_overrides(words)


def reading(overrides: dict[str, Any], recipe: dict[str, Any] | None = None) -> "DataSettings":
    """The settings of a command that only reads data."""
    from flowzoo.config.recipes import data_settings

    for key in overrides:
        if not key.startswith("data."):
            raise FlowzooError(f"Only data.* keys apply to this command, not '{key}'.")
    return data_settings(recipe or {}, overrides)


def is_dataset(data: str) -> bool:
    from flowzoo.registry import entries

    return not Path(data).exists() and any(entry.name == data for entry in entries("dataset"))


def images_of(flow: "Flow", data: str, overrides: dict[str, Any]) -> "Rows":
    """The images of a file or folder, or the test images of a named data set."""
    from flowzoo.media import load_data, read_for

    if not is_dataset(data):
        return read_for(flow.codec, data, reading(overrides))
    settings = reading({"data.dataset": data} | overrides)
    return load_data(settings, 0, codec=flow.codec).held_out


def splits_of(
    flow: "Flow", model: str, dataset: str | None, overrides: dict[str, Any], command: str
) -> tuple["RunData", "DataSettings"]:
    """A named data set, or else the data of the run folder or zoo model, split as in training."""
    from flowzoo import runfolder
    from flowzoo.config.yamlio import literal, read_yaml
    from flowzoo.media import load_data
    from flowzoo.zoo.catalog import find_weights, is_zoo_name

    config = Path(model, runfolder.CONFIG)
    recipe = read_yaml(config) if dataset is None and config.is_file() else {}
    if dataset is None and is_zoo_name(model):
        recipe = {"data": {"dataset": literal(find_weights(model).weights.data)}}
    settings = reading(({"data.dataset": dataset} if dataset else {}) | overrides, recipe)
    if settings.dataset is None and settings.path is None:
        raise FlowzooError(f"{model} names no data. Give some: flowzoo {command} MODEL DATA.")
    version = runfolder.version_of(Path(model))
    return load_data(settings, recipe.get("seed", 0), codec=flow.codec, version=version), settings


@contextmanager
def progress(title: str, prints_rows: bool = False) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share of the work done. A terminal shows it as a bar.

    There is no bar if rows are printed that may reach the same terminal, even through a pipe.
    """
    if not sys.stderr.isatty() or (prints_rows and not stat.S_ISREG(os.fstat(1).st_mode)):
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1)
        yield lambda share: bar.update(task, completed=share)


def check_output(output: Path | None, model: str, *data: str | Path) -> None:
    """Refuse an output that would replace the model, the data or one of a folder's pictures."""
    if output is None or not os.path.isfile(real := destination(output)):  # noqa: PTH113
        return
    from flowzoo.images.files import ENDINGS
    from flowzoo.zoo.catalog import locate

    inputs = [locate(model)]
    for path in map(Path, data):
        inputs += [path, path.expanduser()]
        if path.is_dir():  # unlike Path.glob, this follows links to folders
            names = glob.iglob("**", root_dir=path, recursive=True)  # noqa: PTH207
            inputs += [path / name for name in names if name.lower().endswith(ENDINGS)]
    if any(path.exists() and real.samefile(path) for path in inputs):
        raise FlowzooError(f"{output} is also an input. Write the result to another file.")


def seed_torch(seed: int | None) -> None:
    import torch

    if seed is None:
        torch.seed()
    else:
        torch.manual_seed(seed)
