from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowzoo.cli.shared import Data, DataOptions, Model, check_output, progress, reading, say
from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    import pandas as pd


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
    from flowzoo.config.overrides import parse_overrides
    from flowzoo.data.classes import image_rows
    from flowzoo.data.encoding import faults
    from flowzoo.data.sources import get_images
    from flowzoo.data.streaming import stream
    from flowzoo.data.tables import write_table
    from flowzoo.flow.codecs import TableCodec

    check_output(output, model, data)
    settings, flow = reading(parse_overrides(words or [])), load(model)
    codec = flow.codec
    if not isinstance(codec, TableCodec):
        images = get_images(data, settings, codec.shape)
        found = image_rows(images, codec, settings, str(data))
        with torch.no_grad():
            scores = flow.log_prob(found.values, found.context).double().numpy()
        names = images.names or range(1, len(scores) + 1)
        write_table([pd.DataFrame({"image": names, "log_prob": scores})], output)
        return
    counts: Counter[str] = Counter()
    firsts: dict[str, int] = {}

    def scored() -> Iterator["pd.DataFrame"]:
        with progress("Scoring") as show, torch.no_grad():
            for frame, rows, share in stream(data, codec, settings, output):
                if "log_prob" in frame.columns:
                    raise FlowzooError(f"{data} already has a column 'log_prob'. Rename it.")
                log_prob = flow.log_prob(rows.values, rows.context).double()
                odd = rows[~log_prob.isfinite()]
                reasons = faults(codec, odd)
                explained = torch.stack(
                    [torch.zeros(len(odd), dtype=torch.bool), *reasons.values()]
                )
                reasons["the model has no density there"] = ~explained.any(0)
                for reason, where in reasons.items():
                    if where.any() and odd.number is not None:
                        counts[reason] += int(where.sum())
                        firsts.setdefault(reason, int(odd.number[where][0]))
                yield frame.assign(log_prob=log_prob.numpy())
                show(share)

    write_table(scored(), output)
    for reason, count in counts.most_common(20):
        result = "no log_prob" if "is empty" in reason else "log_prob -inf"
        where = f"Row {firsts[reason]:,}" + f" and {count - 1:,} more" * (count > 1)
        say(f"{where}: {result}, because {reason}.")
