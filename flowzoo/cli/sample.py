import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from flowzoo.cli.shared import Model, Seed, check_output, progress, say, seed_torch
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
            help="A value for any column, once for each; or a file, of which each row gets -n "
            "samples. For images, class=VALUE; "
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

    files = [Path(word) for word in given or [] if "=" not in word or os.path.isfile(word)]  # noqa: PTH113
    check_output(output, model, *files)
    flow = load(model)
    if files and (len(given or []) > 1 or not files[0].expanduser().is_file()):
        raise FlowzooError(f"--given takes COL=VALUE, or one file alone, not '{files[0]}'.")
    values = files[0] if files else _given(given or [], [line[0] for line in flow.codec.summary()])
    seed_torch(seed)
    with progress("Sampling", prints_rows=output is None) as show:
        job = Job(flow, output, show)
        remarks = medium(flow.codec.medium).write_samples(job, n, values, temperature)
    for remark in remarks:
        say(remark)


def _given(words: list[str], names: list[str]) -> dict[str, Any] | None:
    """COL=VALUE words. One word may hold several with commas, if each starts with a column."""
    starts = re.compile(f",(?=\\s*(?:{'|'.join(map(re.escape, names))})=)", re.IGNORECASE)
    pairs = [part.partition("=") for word in words for part in starts.split(word)]
    for name, count in Counter(name.strip() for name, _, _ in pairs).items():
        if count > 1:
            raise FlowzooError(f"--given has two values for '{name}'. For several, give a file.")
    return {name.strip(): value.strip() or None for name, _, value in pairs} or None
