"""Arguments and output that several commands have in common."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    from flowzoo.config.settings import DataSettings

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A run folder or a model file.")]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="A data file or a folder of images.")]
DataOptions = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="How to read it, as in data.encoding=latin-1."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[
    int | None, typer.Option(min=0, max=2**32 - 1, help="Makes the random draws repeatable.")
]


def say(message: str) -> None:
    print(message, file=sys.stderr)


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


def check_output(output: Path | None, *inputs: str | Path) -> None:
    for path in map(Path, inputs):
        if output and output.exists() and path.exists() and output.samefile(path):
            raise FlowzooError(f"{output} is also an input. Write the result to another file.")


def seed_torch(seed: int | None) -> None:
    import torch

    if seed is None:
        torch.seed()
    else:
        torch.manual_seed(seed)
