from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import (
    Data,
    DataOptions,
    Model,
    check_output,
    reading,
    say,
    source_and_overrides,
)
from flowzoo.errors import FlowzooError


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
    import pandas as pd
    import torch

    from flowzoo.api import load
    from flowzoo.data.images import read_images
    from flowzoo.data.sources import as_table, image_size, read_frame
    from flowzoo.data.tables import write_table
    from flowzoo.flow.codecs import TableCodec

    check_output(output, model, data)
    settings = reading(source_and_overrides([str(data), *(words or [])])[1])
    flow = load(model)
    if isinstance(flow.codec, TableCodec):
        frame = read_frame(data, settings)
        rows = as_table(frame, str(data), flow.codec.columns, allow_nan=True)[0]
        if output is None or output.suffix.lower() in (".csv", ".tsv"):
            frame = read_frame(data, settings, text=True)  # cells go through as they were written
    else:
        images = read_images(data, size=image_size(settings))
        rows = torch.as_tensor(images.pixels)
        frame = pd.DataFrame({"image": images.names or range(len(rows))})
    if "log_prob" in frame.columns:
        raise FlowzooError(f"{data} already has a column 'log_prob'. Rename it.")
    with torch.no_grad():
        log_prob = flow.log_prob(rows).double()
    write_table([frame.assign(log_prob=log_prob.numpy())], output)
    if count := int(log_prob.isnan().sum()):
        say(f"{count:,} rows have an empty cell, and so no log_prob.")
    if count := int(log_prob.isinf().sum()):
        say(f"{count:,} rows lie where the model has no density, and score -inf.")
