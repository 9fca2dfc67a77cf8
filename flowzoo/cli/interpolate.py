from pathlib import Path
from typing import Annotated

import typer

from flowzoo.cli.shared import DataOptions, Model, NamedData, check_output, images_of
from flowzoo.errors import FlowzooError


def interpolate(
    model: Model,
    data: NamedData,
    output: Annotated[Path, typer.Option("--output", "-o", help=".png or .npy.")],
    words: DataOptions = None,
    n: Annotated[
        int, typer.Option("-n", min=1, help="How many pairs, from the start of DATA.")
    ] = 8,
    steps: Annotated[int, typer.Option(min=2, max=1000, help="Images in each row.")] = 10,
) -> None:
    """Walk from each image to the next along a straight line in the latent space."""
    import torch

    from flowzoo.api import load
    from flowzoo.config.overrides import parse_overrides
    from flowzoo.images.files import write_images
    from flowzoo.media import IMAGE

    check_output(output, model, data)
    flow = load(model)
    if flow.codec.medium != IMAGE:
        raise FlowzooError("This command takes an image model. For a table, use Flow.interpolate.")
    images = images_of(flow, data, parse_overrides(words or []))[: n + 1]
    if len(images) < 2:
        raise FlowzooError(f"Interpolation needs two images, and {data} holds one.")
    with torch.no_grad():
        start, end = images[:-1], images[1:]
        walks = flow.interpolate(start.values, end.values, steps, start.context)
    write_images(walks.transpose(0, 1).flatten(0, 1).numpy(), output, steps)
