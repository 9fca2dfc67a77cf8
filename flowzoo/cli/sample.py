import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from flowzoo.cli.shared import Model, Seed, check_output, progress, seed_torch
from flowzoo.errors import FlowzooError

CHUNK_ROWS, CHUNK_CELLS = 1 << 16, 1 << 20
MOST_PICTURED, MOST_PIXELS = 4096, 1 << 32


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
            help="For a conditional model, once for each column. For images, class=VALUE; "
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
    import torch

    from flowzoo.api import load
    from flowzoo.flow.codecs import TableCodec

    check_output(output, model)
    flow = load(model)
    codec = flow.codec
    seed_torch(seed)
    if not isinstance(codec, TableCodec):
        _images(flow, n, given or [], temperature, output)
        return
    context = codec.check_context(_given(given or [], codec))
    count = 1000 if n is None else n
    if output is not None and output.suffix.lower() == ".png":
        from flowzoo.analysis.pictures import write
        from flowzoo.analysis.table_pictures import table_figure
        from flowzoo.data.dataset import Rows

        rows = flow.sample(min(max(count, 2), CHUNK_ROWS), context, temperature)
        write(table_figure(flow, None, Rows(rows)), output)
        return
    from flowzoo.data.tables import write_table

    def frames() -> Iterator[Any]:
        with progress("Sampling") as show, torch.no_grad():
            size = min(CHUNK_ROWS, CHUNK_CELLS // len(codec.table))
            for start in range(0, max(count, 1), size):
                rows = flow.draw(min(size, count - start), context, temperature)
                values = None if context is None else context.expand(len(rows), -1)
                yield codec.frame(rows, values, integers=True)
                show((start + len(rows)) / max(count, 1))

    write_table(frames(), output)


def _images(flow: Any, n: int | None, given: list[str], heat: float, output: Path | None) -> None:
    """Without a class, a class-conditional model takes its classes in turn."""
    from flowzoo.data.images import write_images

    if output is None or output.suffix.lower() not in (".png", ".npy"):
        raise FlowzooError("Images need a file that ends in .png or .npy: add -o samples.png.")
    classes = flow.codec.given[0].levels if flow.codec.given and not given else []
    columns = len(classes) if 4 <= len(classes) <= 16 else None
    most = MOST_PICTURED if output.suffix.lower() == ".png" else MOST_PIXELS // flow.features
    if not 1 <= (count := 8 * (columns or 8) if n is None else n) <= most:
        raise FlowzooError(f"{output} can take 1 to {most:,} of these images, not {count:,}.")
    if classes:
        in_turn = {flow.codec.given[0].name: [classes[i % len(classes)] for i in range(count)]}
        pixels = flow.sample((), in_turn, heat)
    else:
        pixels = flow.sample(count, _given(given, flow.codec), heat)
    write_images(pixels.numpy(), output, columns)


def _given(words: list[str], codec: Any) -> dict[str, Any] | None:
    """COL=VALUE words. One word may hold several with commas, if each starts with a column."""
    names = [column.name for column in codec.given]
    if names and not words:
        example = " ".join(f"--given {shlex.quote(name)}=VALUE" for name in names)
        raise FlowzooError(f"This model is conditional. Add {example}.")
    if words and not names:
        raise FlowzooError("This model has no given columns. Fit one with --given COLS.")
    starts = re.compile(f",(?=\\s*(?:{'|'.join(map(re.escape, names))})=)", re.IGNORECASE)
    pairs = [part.partition("=") for word in words for part in starts.split(word)]
    for name, equals, _ in pairs:
        if not equals:
            raise FlowzooError(f"--given takes COL=VALUE, not '{name}'.")
    return {name.strip(): value.strip() or None for name, _, value in pairs} or None
