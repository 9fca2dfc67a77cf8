from typing import Annotated

import typer

from flowzoo.cli.shared import (
    Json,
    Model,
    is_dataset,
    reading,
    say,
    source_and_overrides,
    splits_of,
)


def evaluate(
    model: Model,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA] [KEY=VALUE]...",
            help="A data file, a folder of images or a data set's name. Default: the model's test "
            "data, or else its validation data. Then overrides, such as data.root=DIR.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the mean log-likelihood and its standard error."""
    from flowzoo import runfolder
    from flowzoo.api import load
    from flowzoo.media import read_for, true_density
    from flowzoo.report import evaluation

    data, overrides = source_and_overrides(words)
    flow, truth = load(model), None
    if data is not None and not is_dataset(data):
        title, rows = data, read_for(flow.codec, data, reading(overrides))
    else:
        splits, settings = splits_of(flow, model, data, overrides, "eval")
        title, rows = "Validation" if splits.test is None else "Test", splits.held_out
        truth = true_density(settings)
    result = evaluation.evaluate(flow, rows, truth)
    if not result["rows"]:
        say("No row has a finite score. `flowzoo score` says why.")
    if as_json:
        print(runfolder.as_json(result))
    else:
        print(f"{title}: " + "\n".join(evaluation.describe(result)))
