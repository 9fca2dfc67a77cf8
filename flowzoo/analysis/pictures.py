"""Figures of images, of training and of the latent space, and turning a figure into a PNG."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from flowzoo.files import replacing
from flowzoo.flow.flow import Flow

BLUE, ORANGE = "#1f6fb2", "#e2632b"


def png(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), dpi=100, format="png")
    return content.getvalue()


def write(picture: bytes | Figure, path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(picture if isinstance(picture, bytes) else png(picture))


def grids(columns: int | None = None, /, **panels: Tensor) -> Figure:
    """A titled grid for each set of uint8 images, (n, channels, height, width), side by side."""
    count = max(map(len, panels.values()))
    columns = columns or math.ceil(math.sqrt(count))
    width = min(10 / len(panels), 0.65 * columns + 1.5)
    height = width * math.ceil(count / columns) / columns + 0.4
    figure = Figure((width * len(panels), height), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        spare = -len(panels[title]) % columns
        padded = torch.nn.functional.pad(panels[title], (1, 1, 1, 1, 0, 0, 0, spare), value=255)
        grid = padded.unflatten(0, (-1, columns)).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2)
        axes.imshow(grid.squeeze(-1).numpy(), "gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def filled_figure(pixels: Tensor, hidden: Tensor, filled: Tensor) -> Figure:
    """The images as given, with their masks in blue, and filled in."""
    masked = torch.where(hidden, pixels.new_tensor([31, 111, 178]).view(3, 1, 1), pixels)
    return grids(Given=pixels, Masked=masked, Filled=filled)


@torch.no_grad()
def spectrum_figure(flow: Flow) -> Figure | None:
    """The spectrum of the last layer that has one."""
    for layer in reversed(flow.layers):
        if hasattr(layer, "spectrum"):
            figure, spectrum = Figure((6.5, 4), layout="constrained"), layer.spectrum().cpu()  # type: ignore[operator]
            axes = figure.subplots()
            axes.semilogy(range(1, len(spectrum) + 1), spectrum, color=BLUE)
            axes.set(
                xlabel="Latent coordinate, by decreasing scale", ylabel="Scale", title="Spectrum"
            )
            axes.grid(alpha=0.3)
            return figure
    return None


def curve_figure(history: list[dict[str, Any]], kept: int) -> Figure:
    figure = Figure((7.5, 3.2), layout="constrained")
    axes, steps = figure.subplots(), [row["step"] for row in history]
    curves = np.array([[row["train_log_prob"], row["val_log_prob"]] for row in history], float)
    axes.plot(steps, curves[:, 0], color=BLUE, label="training")
    axes.plot(steps, curves[:, 1], color=ORANGE, label="validation")
    axes.axvline(kept, color="grey", linestyle=":", label="kept")
    low, high = np.quantile(curves[np.isfinite(curves)], [0.02, 1])
    if high > low:  # a wild start must not flatten the rest
        axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    axes.set(xlabel="Step", ylabel="Log-likelihood per row")
    axes.legend(frameon=False)
    return figure


def calibration_figure(calibration: dict[str, Any]) -> Figure:
    figure = Figure((4, 3.6), layout="constrained")
    axes, prior = figure.subplots(), calibration["prior"]
    axes.plot(prior, prior, color="grey", linewidth=1, label="perfect")
    axes.plot(prior, calibration["latent"], ".", color=ORANGE, label="this model")
    axes.set(xlabel="Quantile of the prior", ylabel="Quantile of the latent values")
    axes.legend(frameon=False)
    return figure
