"""Figures of images."""

import torch
from torch import Tensor

from flowzoo.figures import png
from flowzoo.images.files import grid

MASK_COLOUR = (31, 111, 178)
LARGEST_WIDTH, PANEL_WIDTH, TITLE_HEIGHT = 10, 6.5, 0.4  # in inches


def grids(panels: dict[str, Tensor], columns: int | None = None) -> bytes:
    """A PNG with a titled grid for each set of uint8 images, side by side."""
    from matplotlib.figure import Figure

    pictures = [grid(pixels.numpy(), columns).transpose(1, 2, 0) for pixels in panels.values()]
    width = min(LARGEST_WIDTH / len(panels), PANEL_WIDTH)
    height = width * max(picture.shape[0] / picture.shape[1] for picture in pictures)
    figure = Figure((width * len(panels), height + TITLE_HEIGHT), layout="constrained")
    for i, (title, picture) in enumerate(zip(panels, pictures, strict=True)):
        axes = figure.add_subplot(1, len(panels), i + 1, title=title)
        axes.imshow(picture, "gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_axis_off()
    return png(figure)


def filled_picture(pixels: Tensor, hidden: Tensor, filled: Tensor) -> bytes:
    """The images as given, with their masks in blue, and filled in."""
    masked = torch.where(hidden, pixels.new_tensor(MASK_COLOUR).view(3, 1, 1), pixels)
    return grids({"Given": pixels, "Masked": masked, "Filled": filled})
