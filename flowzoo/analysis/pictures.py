"""Pictures of a trained flow: its samples beside the data, and its spectrum."""

import math
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.flow.codecs import TableCodec
from flowzoo.flow.flow import Flow

Groups = dict[str, np.ndarray]
COLORS = {"data": "#1f6fb2", "samples": "#e2632b"}
MOST_COLUMNS = 6


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110, format="png")


@torch.no_grad()
def draw_samples(flow: Flow, rows: Tensor, path: Path) -> None:
    """Some of the training rows, and new samples beside them."""
    chosen = torch.randperm(len(rows))
    if isinstance(flow.codec, TableCodec):
        count = 5000 if flow.chunk_rows > 1000 else 2000  # fewer for a wide model
        draw_table(flow, rows[chosen[:count]].numpy(), flow.draw(count, None).cpu().numpy(), path)
    else:
        save(_images(rows[chosen[:64]], flow.sample(64).cpu()), path)


def draw_table(flow: Flow, data: np.ndarray | None, samples: np.ndarray, path: Path) -> None:
    assert isinstance(flow.codec, TableCodec)
    if not len(samples):
        raise FlowzooError("A picture needs at least one sample.")
    groups = {"samples": samples} if data is None else {"data": data, "samples": samples}
    draw = {1: _line, 2: _plane}.get(flow.features, _pairs)
    save(draw(flow, groups, flow.codec.columns), path)


def _span(values: np.ndarray) -> tuple[float, float]:
    """The bulk of a column with a margin, so that an outlier does not squeeze the picture."""
    low, high = np.quantile(values, [0.003, 0.997])
    margin = 0.12 * (high - low) or 1.0
    return low - margin, high + margin


def _first(groups: Groups) -> np.ndarray:
    """The group that sets the axes."""
    return next(iter(groups.values()))


def _histograms(axes: Axes, groups: Groups, column: int, bins: int) -> None:
    edges = np.linspace(*_span(_first(groups)[:, column]), bins + 1)
    for name, rows in groups.items():
        heights = np.histogram(rows[:, column], edges)[0] / len(rows) / np.diff(edges)
        fill = name == "data"
        axes.stairs(heights, edges, color=COLORS[name], fill=fill, alpha=1 - 0.6 * fill, label=name)
    axes.set_xlim(edges[0], edges[-1])


def _scatter(axes: Axes, groups: Groups, name: str, pair: list[int], size: float) -> None:
    frame = _first(groups)[:, pair]
    points = groups[name][: len(frame), pair]
    size *= max(1, 2000 / len(points)) ** 0.3
    axes.plot(*points.T, ".", color=COLORS[name], markersize=size, alpha=0.5, markeredgewidth=0)
    axes.set(xlim=_span(frame[:, 0]), ylim=_span(frame[:, 1]))


def _line(flow: Flow, groups: Groups, names: list[str]) -> Figure:
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    _histograms(axes, groups, 0, 60)
    x = np.linspace(*axes.get_xlim(), 600)
    axes.plot(x, flow.log_prob(x).exp().cpu(), color="black", linewidth=1, label="density")
    axes.set_xlabel(names[0], parse_math=False)
    axes.legend(frameon=False)
    return figure


def _plane(flow: Flow, groups: Groups, names: list[str]) -> Figure:
    titles = [*map(str.capitalize, groups), "Learned density"]
    figure = Figure((3.6 * len(titles), 3.9), layout="constrained")
    panels = figure.subplots(1, len(titles), sharex=True, sharey=True)
    for axes, name in zip(panels, groups, strict=False):
        _scatter(axes, groups, name, [0, 1], 3)
    spans = panels[0].get_xlim(), panels[0].get_ylim()
    side = 240 if flow.chunk_rows > 1000 else 80
    grid = np.stack(np.meshgrid(*(np.linspace(*span, side) for span in spans)), -1)
    log_density = flow.log_prob(grid).cpu()
    density = (log_density - log_density.max()).exp().numpy()
    extent, top = (*spans[0], *spans[1]), np.quantile(density, 0.999)
    panels[-1].imshow(density, "magma", origin="lower", extent=extent, aspect="auto", vmax=top)
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
        axes.set_xlabel(names[0], parse_math=False)
    panels[0].set_ylabel(names[1], parse_math=False)
    return figure


def _pairs(flow: Flow, groups: Groups, names: list[str]) -> Figure:
    """Data below the diagonal, and the same pairs of samples above it."""
    shown = min(len(names), MOST_COLUMNS)
    figure = Figure((1.8 * shown + 0.6, 1.8 * shown + 0.8))
    panels = figure.subplots(shown, shown, gridspec_kw={"wspace": 0.06, "hspace": 0.06})
    figure.subplots_adjust(0.05, 0.05, 0.99, 0.93)
    for (i, j), axes in np.ndenumerate(panels):
        if i == j:
            _histograms(axes, groups, i, 40)
        else:
            _scatter(axes, groups, next(iter(groups)) if i > j else "samples", [j, i], 2)
        axes.set(xticks=[], yticks=[])
    for i, name in enumerate(names[:shown]):
        panels[-1, i].set_xlabel(name[:22], parse_math=False)
        panels[i, 0].set_ylabel(name[:22], parse_math=False)
    title = "Data (blue) and samples (orange)" if "data" in groups else "Samples"
    part = f"\nthe first {shown} of {len(names)} columns" if len(names) > shown else ""
    figure.suptitle(title + part)
    return figure


def show_images(axes: Axes, pixels: Tensor, columns: int, title: str) -> None:
    """uint8 images, (n, channels, height, width), as a grid."""
    padded = torch.nn.functional.pad(
        pixels, (1, 1, 1, 1, 0, 0, 0, -len(pixels) % columns), value=255
    )
    grid = padded.unflatten(0, (-1, columns)).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2)
    axes.imshow(grid.squeeze(-1).numpy(), "gray", vmin=0, vmax=255, interpolation="nearest")
    axes.set_title(title)
    axes.set_axis_off()


def _images(data: Tensor, samples: Tensor) -> Figure:
    figure = Figure((10, 5.3), layout="constrained")
    left, right = figure.subplots(1, 2)
    show_images(left, data, 8, "Data")
    show_images(right, samples, 8, "Samples")
    return figure


def draw_filled(pixels: Tensor, hidden: Tensor, filled: Tensor, path: Path) -> None:
    """The images as given, with their masks in blue, and filled in."""
    masked = torch.where(hidden, pixels.new_tensor([31, 111, 178]).view(3, 1, 1), pixels)
    columns = math.ceil(math.sqrt(len(pixels)))
    figure = Figure((11, 4), layout="constrained")
    panels = {"Given": pixels, "Masked": masked, "Filled": filled}
    for axes, (title, images) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        show_images(axes, images, columns, title)
    save(figure, path)


@torch.no_grad()
def draw_spectrum(flow: Flow, path: Path) -> None:
    """The spectrum of the last layer that has one. Without such a layer, nothing is drawn."""
    layers = [layer for layer in flow.layers if hasattr(layer, "spectrum")]
    if layers:
        figure = Figure((6.5, 4), layout="constrained")
        axes = figure.subplots()
        spectrum = layers[-1].spectrum().cpu()  # type: ignore[operator]
        axes.semilogy(range(1, len(spectrum) + 1), spectrum, color=COLORS["data"])
        axes.set(xlabel="Latent coordinate, by decreasing scale", ylabel="Scale", title="Spectrum")
        axes.grid(alpha=0.3)
        save(figure, path)
