from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import Model, Seed, check_output, seed_torch
from flowzoo.errors import FlowzooError

CHUNK_ROWS = 1 << 16


def sample(
    model: Model,
    n: Annotated[
        int | None, typer.Option("-n", min=0, help="How many. Default: 1000 rows or 64 images.")
    ] = None,
    seed: Seed = None,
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
    from flowzoo.flow.codecs import TableCodec

    check_output(output, model)
    flow = load(model)
    seed_torch(seed)
    if not isinstance(flow.codec, TableCodec):
        from flowzoo.data.images import write_images

        if output is None or output.suffix.lower() not in (".png", ".npy"):
            raise FlowzooError("Images need a file that ends in .png or .npy: add -o samples.png.")
        write_images(flow.sample(64 if n is None else n, None, temperature).numpy(), output)
        return
    n = 1000 if n is None else n
    if output is not None and output.suffix.lower() == ".png":
        from flowzoo.analysis.pictures import draw_table

        draw_table(flow, None, flow.sample_frame(n, None, temperature).to_numpy(), output)
        return
    from flowzoo.data.tables import write_table

    sizes = (min(CHUNK_ROWS, n - start) for start in range(0, max(n, 1), CHUNK_ROWS))
    write_table((flow.sample_frame(size, None, temperature) for size in sizes), output)
