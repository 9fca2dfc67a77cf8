import json
import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from flowzoo.cli.shared import Json, reading, say
from flowzoo.errors import FlowzooError

app = typer.Typer(
    help="List, fetch, check and publish pretrained models.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _models_and_overrides(words: list[str] | None) -> tuple[list[str], dict[str, Any]]:
    from flowzoo.config.overrides import parse_overrides

    keyed = [word for word in words or [] if re.match(r"[\w.]+=", word) and not Path(word).exists()]
    reading(overrides := parse_overrides(keyed))
    return [word for word in words or [] if word not in keyed], overrides


def _figure(test: dict[str, Any]) -> str:
    for key, unit in {"bits_per_dim": "bits/dim", "log_prob": "nats"}.items():
        if isinstance(test.get(key), int | float):
            return f"{test[key]:.3f} {unit}"
    return ""


def _catalog() -> tuple[list[Any], bool]:
    """Every model, and whether any may be missing."""
    from flowzoo.zoo.catalog import catalog

    listed, failures = catalog()
    for failure in failures:
        say(f"Warning: {failure}")
    return listed, bool(failures)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the pretrained models, with their test figures."""
    listed = _catalog()[0]
    if as_json:
        print(json.dumps([asdict(i.weights) | {"source": i.source} for i in listed], indent=2))
        return
    print(f"{'Name':<22} {'Parameters':>10} {'Size':>8}  {'Test':<16} From")
    for item in listed:
        weights = item.weights
        print(
            f"{weights.name:<22} {weights.parameters:>10,} {weights.size / 1e6:>5.2f} MB  "
            f"{_figure(weights.test):<16} {item.source}"
        )


@app.command()
def pull(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME|URL]...", help="Default: every model.")
    ] = None,
) -> None:
    """Make models available offline, and print where their files are."""
    from flowzoo.downloads import is_url
    from flowzoo.zoo.catalog import find_weights, from_url

    for model in models or [item.weights.name for item in _catalog()[0]]:
        print(from_url(model, True) if is_url(model) else find_weights(model, True).file())


@app.command()
def verify(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]... [KEY=VALUE]...",
            help="Default: every model. With data.root=DIR or data.test=FILE, the test figures are "
            "measured again.",
        ),
    ] = None,
) -> None:
    """Check the files' hashes and, given the data, the figures. Exits with 1 if one is wrong."""
    from flowzoo.zoo.catalog import find_weights
    from flowzoo.zoo.publishing import measure_again

    names, overrides = _models_and_overrides(words)
    if "data.test" in overrides and not names:
        raise FlowzooError("data.test is one model's data. Name that model.")
    listed, wrong = ([find_weights(name) for name in names], False) if names else _catalog()
    for item in listed:
        weights, good, verdict = item.weights, True, "hash ok"
        try:
            path = item.file()
            if item.installed and item.installed.exists() and path != item.installed:
                raise FlowzooError(f"{item.installed} fails its checksum.")
            verdict += " in the cache" * (path != item.installed)
        except FlowzooError as error:
            good, verdict = False, f"WRONG: {error}"
        if good and overrides:
            try:
                found = measure_again(weights, path, overrides)
                good = _agrees(found, weights.test)
                claim = "as listed" if good else f"WRONG: listed as {_figure(weights.test)}"
                verdict += f"; {_figure(found)}, {claim}"
            except FlowzooError as error:
                good, verdict = not names, f"{verdict}; not measured: {error}"
        print(f"{weights.name:<22} {verdict}", flush=True)
        wrong |= not good
    if wrong:
        raise typer.Exit(1)


def _agrees(found: dict[str, Any], listed: dict[str, Any]) -> bool:
    """To within what another machine's rounding can do."""
    return "log_prob" in listed and all(
        key in found and math.isclose(found[key], value, rel_tol=1e-4, abs_tol=1e-4)
        for key, value in listed.items()
        if isinstance(value, int | float)
    )


@app.command()
def publish(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Gets zoo_weights.json and weights/.")
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME|RUN]... [KEY=VALUE]...",
            help="Zoo models, or finished runs, which are named after their folders and measured "
            "on their test data or data.test=FILE. Default: the whole zoo.",
        ),
    ] = None,
    half: Annotated[
        bool, typer.Option("--half", help="Store a run's matrices in half precision.")
    ] = False,
    credit: Annotated[str | None, typer.Option(help="Whose data a run was trained on.")] = None,
) -> None:
    """Write a manifest and its files into a folder that any static host can serve."""
    from flowzoo.zoo import publishing

    models, overrides = _models_and_overrides(words)
    for weights in publishing.publish(folder, models, half, credit, overrides):
        print(f"{weights.name:<22} {_figure(weights.test)}")
    say(f"Wrote {folder / 'zoo_weights.json'} and {folder / 'weights'}.")
