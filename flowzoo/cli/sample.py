import re
from pathlib import Path
from typing import Annotated, Any

import typer

from flowzoo.cli.shared import Model, Seed, check_output, progress, seed_torch
from flowzoo.errors import FlowzooError


def sample(
    model: Model,
    n: Annotated[
        int | None, typer.Option("-n", min=0, help="How many. Default: 1000 rows or 64 images.")
    ] = None,
    seed: Seed = None,
    given: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL=VALUE",
            help="For a conditional model, once for each column. For images, class=VALUE; "
            "without it, each class in turn.",
        ),
    ] = None,
    temperature: Annotated[
        float, typer.Option(min=0, help="Below 1 gives more typical samples, and less variety.")
    ] = 1.0,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help=".csv, .parquet, .npy or .png. Default for a table: standard output.",
        ),
    ] = None,
) -> None:
    """Draw samples from a model."""
    from flowzoo.api import load
    from flowzoo.data.medium import Job
    from flowzoo.media import medium

    check_output(output, model)
    flow = load(model)
    values = _given(given or [], [column.name for column in flow.codec.given])
    seed_torch(seed)
    with progress("Sampling", prints_rows=output is None) as show:
        medium(flow.codec.medium).write_samples(Job(flow, output, show), n, values, temperature)


def _given(words: list[str], names: list[str]) -> dict[str, Any] | None:
    """COL=VALUE words. One word may hold several with commas, if each starts with a column."""
    if words and not names:
        raise FlowzooError("This model has no given columns. Fit one with --given COLS.")
    starts = re.compile(f",(?=\\s*(?:{'|'.join(map(re.escape, names))})=)", re.IGNORECASE)
    pairs = [part.partition("=") for word in words for part in starts.split(word)]
    for name, equals, _ in pairs:
        if not equals:
            raise FlowzooError(f"--given takes COL=VALUE, not '{name}'.")
    return {name.strip(): value.strip() or None for name, _, value in pairs} or None
