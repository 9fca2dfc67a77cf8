from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import (
    DataOptions,
    Model,
    NamedData,
    check_output,
    images_of,
    is_dataset,
    progress,
    reading,
    say,
    source_and_overrides,
    splits_of,
)


def outliers(
    model: Model,
    data: NamedData,
    words: DataOptions = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help=".csv or .parquet. Default: standard output."),
    ] = None,
) -> None:
    """Write the rows of DATA with a p_value added, and for a table the oddest_column."""
    from flowzoo.api import load
    from flowzoo.config.overrides import parse_overrides
    from flowzoo.data.medium import Job
    from flowzoo.media import medium

    check_output(output, model, data)
    flow, overrides = load(model), parse_overrides(words or [])
    source = images_of(flow, data, overrides) if is_dataset(data) else Path(data)
    with progress("Judging", prints_rows=output is None) as show:
        job = Job(flow, output, show)
        remarks = medium(flow.codec.medium).write_outliers(job, source, reading(overrides))
    for remark in remarks:
        say(remark)


def calibrate(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new model file.")],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA] [KEY=VALUE]...",
            help="Usual rows or images that the model was not trained on, or a data set's name. "
            "Default: the validation data of a run folder or a zoo model. Then overrides.",
        ),
    ] = None,
) -> None:
    """Write a copy of a model with what `outliers` needs. `fit` includes that by itself."""
    from flowzoo.api import load
    from flowzoo.flow.saving import copy_model
    from flowzoo.media import read_for
    from flowzoo.report.calibrating import calibration, check_new
    from flowzoo.zoo.catalog import locate

    check_new(output)
    (data, overrides), flow = source_and_overrides(words), load(model)
    if data is None or is_dataset(data):
        splits = splits_of(flow, model, data, overrides, "calibrate")[0]
        found = calibration(flow, splits.val, splits.train)
    else:
        found = calibration(flow, read_for(flow.codec, data, reading(overrides)))
    copy_model(locate(model), output, found)
    say(f"Wrote {output}.")
