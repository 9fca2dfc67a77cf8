from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flowzoo.cli.shared import (
    DataOptions,
    Model,
    NamedData,
    Seed,
    check_output,
    progress,
    rows_of,
    say,
    seed_torch,
)
from flowzoo.errors import FlowzooError

if TYPE_CHECKING:
    from torch import Tensor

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
            help="For images, .png for a before-and-after picture or .npy for the filled pixels.",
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
    seed: Seed = 0,
) -> None:
    """Inpaint the masked pixels of images."""
    from flowzoo.api import load
    from flowzoo.config.overrides import parse_overrides

    check_output(output, model, data, mask or model)
    flow, overrides = load(model), parse_overrides(words or [])
    seed_torch(seed)
    if mask is None or output.suffix.lower() not in (".png", ".npy"):
        raise FlowzooError(
            "For images, give a mask and a .png or .npy file: --mask top -o out.png."
        )
    pixels = rows_of(flow, data, overrides)
    _inpaint(
        flow, pixels, mask, n or (PICTURED if output.suffix.lower() == ".png" else None), output
    )


def _inpaint(flow: "Flow", pixels: "Tensor", mask: str, n: int | None, output: Path) -> None:
    import torch

    from flowzoo.analysis.inpaint import inpaint, named_mask
    from flowzoo.data.images import write_images
    from flowzoo.data.masks import read_mask

    if Path(mask).is_file():
        hidden = torch.from_numpy(read_mask(Path(mask), pixels.shape))[:n]
    else:
        hidden = named_mask(mask, pixels[:n].shape)
    pixels, parts = pixels[:n], []
    with progress("Filling") as show:
        for part in inpaint(flow, pixels, hidden):
            parts.append(part)
            show(sum(map(len, parts)) / len(pixels))
    filled = torch.cat(parts)
    if output.suffix.lower() == ".png":
        from flowzoo.analysis.pictures import draw_filled

        draw_filled(pixels, hidden, filled, output)
    else:
        write_images(filled.numpy(), output)
    error = ((filled.float() - pixels) / 255).square()[hidden.expand_as(pixels)].mean()
    say(
        f"Filled {len(pixels):,} images. Mean squared change of a filled pixel in [0, 1]: {error:.4f}."
    )
