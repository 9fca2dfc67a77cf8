from typing import Annotated

import typer

from flowzoo.cli.shared import (
    Data,
    DataOptions,
    Model,
    RowsOutput,
    check_output,
    progress,
    reading,
    say,
)


def score(
    model: Model,
    data: Data,
    words: DataOptions = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Score only these columns, by their marginal density."),
    ] = None,
    output: RowsOutput = None,
) -> None:
    """Write the rows of DATA with a log_prob column added."""
    from flowzoo.api import load
    from flowzoo.config.overrides import parse_overrides, split_names
    from flowzoo.data.medium import Job
    from flowzoo.media import medium

    check_output(output, model, data)
    settings, flow = reading(parse_overrides(words or [])), load(model)
    names = [name for word in columns or [] for name in split_names(word)]
    with progress("Scoring", prints_rows=output is None) as show:
        remarks = medium(flow.codec.medium).write_scores(
            Job(flow, output, show), data, settings, names
        )
    for remark in remarks:
        say(remark)
