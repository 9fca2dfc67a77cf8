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


def predict(
    model: Model,
    data: Data,
    words: DataOptions = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The column to predict. Default: the model's only one."),
    ] = None,
    quantiles: Annotated[
        str, typer.Option(metavar="SHARES", help="Of a number, with commas.")
    ] = "0.05,0.5,0.95",
    output: RowsOutput = None,
) -> None:
    """Write the rows of DATA with a column's prediction given the rest of each."""
    from flowzoo.api import load
    from flowzoo.config.overrides import parse_overrides
    from flowzoo.data.medium import Job
    from flowzoo.media import medium

    check_output(output, model, data)
    settings, flow = reading(parse_overrides(words or [])), load(model)
    shares = quantiles.replace(",", " ").split()
    with progress("Predicting", prints_rows=output is None) as show:
        remarks = medium(flow.codec.medium).write_predictions(
            Job(flow, output, show), data, settings, target, shares
        )
    for remark in remarks:
        say(remark)
