from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import (
    DataOptions,
    Model,
    NamedData,
    Seed,
    check_output,
    images_of,
    is_dataset,
    progress,
    reading,
    say,
    seed_torch,
)


def fill(
    model: Model,
    data: NamedData,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="For a table, .csv, .parquet or .npy. For images, .png for a before-and-after "
            "picture, or .npy for the filled pixels.",
        ),
    ],
    words: DataOptions = None,
    mask: Annotated[
        str | None,
        typer.Option(
            help="Images: the pixels to fill. top, bottom, left, right, centre, odd, even, random, "
            "or a picture or .npy file that is white (or 1) there."
        ),
    ] = None,
    n: Annotated[
        int | None,
        typer.Option("-n", min=1, help="Images: only the first n. Default: all, or 16 for .png."),
    ] = None,
    draws: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1000,
            help="Tables: write each row this many times, filled with random draws and numbered in "
            "a column 'draw'. Default: once, with the median or the likeliest category.",
        ),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Impute the empty cells of a table, or inpaint the masked pixels of images."""
    from flowzoo.api import load
    from flowzoo.config.overrides import parse_overrides
    from flowzoo.data.medium import Fill, Job
    from flowzoo.media import medium

    check_output(output, model, data, mask or data)
    flow, overrides = load(model), parse_overrides(words or [])
    seed_torch(seed)
    source = images_of(flow, data, overrides) if mask and is_dataset(data) else data
    with progress("Filling") as show:
        remarks = medium(flow.codec.medium).write_filled(
            Job(flow, output, show), source, reading(overrides), Fill(draws, mask, n)
        )
    for remark in remarks:
        say(remark)
