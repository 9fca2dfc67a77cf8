from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import Data, DataOptions, Model, check_output, progress, reading, say


def score(
    model: Model,
    data: Data,
    words: DataOptions = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help=".csv, .parquet or .npy. Default: standard output."),
    ] = None,
) -> None:
    """Write the rows of DATA with a log_prob column added."""
    from flowzoo.api import load
    from flowzoo.config.overrides import parse_overrides
    from flowzoo.data.medium import Job
    from flowzoo.media import medium

    check_output(output, model, data)
    settings, flow = reading(parse_overrides(words or [])), load(model)
    with progress("Scoring", prints_rows=output is None) as show:
        remarks = medium(flow.codec.medium).write_scores(Job(flow, output, show), data, settings)
    for remark in remarks:
        say(remark)
