"""Inpainting by noisy gradient ascent on log p (Dinh, Krueger and Bengio 2014, section 5.2)."""

from collections.abc import Iterator

import torch
from torch import Tensor

from flowzoo.errors import unknown
from flowzoo.flow.chain import cut
from flowzoo.flow.flow import Flow

STEPS = 200
RATE, NOISE = 3.0, 0.5
RANDOM_SHARE = 0.75


def named_mask(name: str, shape: torch.Size) -> Tensor:
    """Which pixels of images (n, channels, height, width) to hide, as (n, 1, height, width)."""
    count, _, height, width = shape
    row, column = torch.arange(height)[:, None], torch.arange(width)
    centre = ((2 * row + 1 - height).abs() < height / 2) & (
        (2 * column + 1 - width).abs() < width / 2
    )
    masks = {
        "top": row < height // 2,
        "bottom": row >= height // 2,
        "left": column < width // 2,
        "right": column >= width // 2,
        "centre": centre,
        "center": centre,
        "odd": (row * width + column) % 2 == 1,
        "even": (row * width + column) % 2 == 0,
        "random": torch.rand(count, 1, height, width) < RANDOM_SHARE,
    }
    if name.lower() not in masks:
        raise unknown("mask or mask file", name, masks)
    return masks[name.lower()].expand(count, 1, height, width)


def inpaint(
    flow: Flow, pixels: Tensor, hidden: Tensor, context: Tensor | None = None
) -> Iterator[Tensor]:
    """The uint8 images with their `hidden` pixels filled in, a chunk at a time.

    The step is the paper's, 10 / (100 + i), but each pixel's gradient is divided by its running
    size and multiplied by the pixel's spread: a nearly constant pixel has a gradient in the
    thousands, which would throw it from one end of the range to the other. The result is the mean
    over the second half of the steps.
    """
    pixels = flow.codec.check(pixels)
    if context is None:
        drawn = flow.sample(512)
    else:
        drawn = flow.sample((), context[torch.arange(512) % len(context)])
        context = flow.encode_context(context.to(flow.device))
    samples = flow.codec.encode(drawn, 0.5)[0].to(flow.dtype)
    mean, spread = samples.mean(0), samples.std(0)
    size = min(flow.chunk_rows, 256)
    for start in range(0, len(pixels), size):
        part, mask = (whole[start : start + size].to(flow.device) for whole in (pixels, hidden))
        given = cut(context, start, start + size)
        seen = flow.codec.encode(part, 0.5)[0].to(flow.dtype)
        x = torch.where(mask, mean, seen)
        squares, total = torch.zeros_like(x), torch.zeros_like(x)
        for i in range(STEPS):
            with torch.enable_grad():
                (gradient,) = torch.autograd.grad(flow.density(x.requires_grad_(), given).sum(), x)
            squares.lerp_(gradient.square(), 0.1)
            direction = gradient / ((squares / (1 - 0.9 ** (i + 1))).sqrt() + 1e-8)
            step = RATE * 10 / (100 + i) * spread * (direction + NOISE * torch.randn_like(x))
            x = torch.where(mask, (x.detach() + step).clamp(0.5 / 256, 255.5 / 256), seen)
            if i >= STEPS // 2:
                total += x
        yield flow.codec.decode(total / (STEPS - STEPS // 2)).cpu()
