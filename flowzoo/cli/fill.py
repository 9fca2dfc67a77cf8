from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flowzoo.cli.shared import (
    DataOptions,
    Model,
    NamedData,
    Seed,
    check_output,
    images_of,
    progress,
    reading,
    say,
    seed_torch,
)
from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    from flowzoo.data.dataset import Rows
    from flowzoo.flow.flow import Flow

PICTURED = 16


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

    check_output(output, model, data, mask or model)
    flow, overrides = load(model), parse_overrides(words or [])
    seed_torch(seed)
    if len(flow.codec.row_shape) == 1:
        if mask is not None or n is not None:
            raise FlowzooError("--mask and -n are for images. For a table's draws, use --draws.")
        _impute(flow, Path(data), reading(overrides), draws, output)
        return
    if draws is not None:
        raise FlowzooError("--draws is for tables. For another filling of images, change --seed.")
    if mask is None or output.suffix.lower() not in (".png", ".npy"):
        raise FlowzooError(
            "For images, give a mask and a .png or .npy file: --mask top -o out.png."
        )
    images = images_of(flow, data, overrides)
    _inpaint(
        flow, images, mask, n or (PICTURED if output.suffix.lower() == ".png" else None), output
    )


def _impute(flow: "Flow", data: Path, settings: Any, draws: int | None, output: Path) -> None:
    import numpy as np

    from flowzoo.analysis.impute import Imputer
    from flowzoo.data.streaming import stream, with_filled
    from flowzoo.data.tables import write_table

    imputer, counts = Imputer(flow), np.zeros(2, int)

    def frames() -> Iterator[Any]:
        with progress("Filling") as show:
            for piece in stream(data, imputer.codec, settings, output, 4096 // (draws or 1)):
                if draws and "draw" in piece.frame.columns:
                    raise FlowzooError(f"{data} already has a column 'draw'. Rename it.")
                rows = piece.rows
                filled = imputer(rows.values, rows.context, draws)
                filled = filled if draws else filled[:, None]
                lacking = 0 if rows.context is None else rows.context.isnan().sum()
                counts[:] += [
                    rows.values.isnan().sum() + lacking,
                    filled[:, 0].isnan().sum() + lacking,
                ]
                frame = with_filled(piece, imputer.codec, filled)
                yield frame.assign(draw=np.arange(len(frame)) % draws + 1) if draws else frame
                show(piece.share)

    write_table(frames(), output)
    say(f"Filled {counts[0] - counts[1]:,} empty cells.")
    if counts[1]:
        say(
            f"{counts[1]:,} stay empty: their rows are impossible, or lack a given value or "
            "several parts of a total."
        )


def _inpaint(flow: "Flow", images: "Rows", mask: str, n: int | None, output: Path) -> None:
    import torch

    from flowzoo.analysis.inpaint import inpaint, named_mask
    from flowzoo.data.images import write_images
    from flowzoo.data.masks import read_mask

    pixels = images.values
    if Path(mask).is_file():
        hidden = torch.from_numpy(read_mask(Path(mask), pixels.shape))[:n]
    else:
        hidden = named_mask(mask, pixels[:n].shape)
    pixels, parts = pixels[:n], []
    with progress("Filling") as show:
        for part in inpaint(flow, pixels, hidden, images[:n].context):
            parts.append(part)
            show(sum(map(len, parts)) / len(pixels))
    filled = torch.cat(parts)
    if output.suffix.lower() == ".png":
        from flowzoo.analysis.pictures import filled_figure, write

        write(filled_figure(pixels[:256], hidden[:256], filled[:256]), output)
    else:
        write_images(filled.numpy(), output)
    error = ((filled.float() - pixels) / 255).square()[hidden.expand_as(pixels)].mean()
    say(f"Filled {len(pixels):,} images. Mean squared change, on a scale of 0 to 1: {error:.4f}.")
