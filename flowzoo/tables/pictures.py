"""Figures of a table's samples, beside its data where there are any."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flowzoo.data.dataset import Rows
from flowzoo.figures import BLUE, ORANGE
from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.columns import Column, level_index

COLORS = {"data": BLUE, "samples": ORANGE}
MOST_PAIRED, MOST_MARGINALS, MOST_NAMED_LEVELS = 6, 24, 8
PANEL, MARGIN = 1.1, 0.95  # inches of a pair plot, and for its ticks and labels


@dataclass
class Plotted:
    """One column's values in each group, with levels as their places. The first sets the range."""

    column: Column
    groups: dict[str, np.ndarray]

    @property
    def name(self) -> str:
        return self.column.name[:24]

    @property
    def stepped(self) -> bool:
        return bool(self.column.levels or self.column.span)

    def span(self) -> tuple[float, float]:
        """The bulk of the values with a margin, so that an outlier does not squeeze the picture."""
        values = next(iter(self.groups.values()))
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        if self.stepped:
            first, last = self.column.span or (0, len(self.column.levels) - 1)
            return first - 0.5, last + 0.5
        low, high = np.quantile(values, [0.003, 0.997])
        margin = 0.12 * (high - low) or max(1.0, abs(high) * 1e-6)
        return low - margin, high + margin


def _plotted(flow: Flow, data: Rows | None, samples: Rows) -> list[Plotted]:
    """The given columns, if there are values for them, and then the modelled ones that vary."""
    codec = codec_of(flow)
    columns = (codec.given if samples.context is not None else []) + codec.columns
    tables = {
        name: torch.cat([p.double() for p in (rows.context, rows.values) if p is not None], 1)
        for name, rows in {"data": data, "samples": samples}.items()
        if rows is not None
    }
    return [
        Plotted(
            c,
            {
                k: (level_index(t[:, i], c) if c.levels else t[:, i]).numpy()
                for k, t in tables.items()
            },
        )
        for i, c in enumerate(columns)
        if c.kind != "constant" or len(columns) == 1
    ]


def _histograms(axes: Axes, plotted: Plotted, bins: int) -> None:
    low, high = plotted.span()
    edges = np.linspace(low, high, round(high - low) + 1 if plotted.stepped else bins + 1)
    if not plotted.stepped and (step := plotted.column.step):  # bins that hold equally many steps
        width, anchor = (
            step * math.ceil((high - low) / bins / step),
            np.nanmax([*next(iter(plotted.groups.values()))[:50], low]),
        )
        edges = np.arange(
            anchor + step / 2 - width * math.ceil((anchor - low) / width), high + width, width
        )
    for name, values in plotted.groups.items():
        heights = np.histogram(values[np.isfinite(values)], edges)[0] / len(values) / np.diff(edges)
        fill = name == "data"
        axes.stairs(heights, edges, color=COLORS[name], fill=fill, alpha=1 - 0.6 * fill, label=name)
    axes.set_xlim(low, high)


def _scatter(axes: Axes, x: Plotted, y: Plotted, name: str, size: float) -> None:
    count, random = len(next(iter(x.groups.values()))), np.random.default_rng(0)
    points = [p.groups[name][:count] for p in (x, y)]
    points = [
        v + p.stepped * random.uniform(-0.3, 0.3, len(v))
        for v, p in zip(points, (x, y), strict=True)
    ]
    size *= max(1, 2000 / count) ** 0.3
    axes.plot(*points, ".", color=COLORS[name], markersize=size, alpha=0.5, markeredgewidth=0)
    axes.set(xlim=x.span(), ylim=y.span())


def _name_levels(axis: Axis, plotted: Plotted) -> None:
    """Put levels, not their places, at the ticks. A picture without data holds no user's label."""
    if not (levels := plotted.column.levels):
        return
    stride = math.ceil(len(levels) / MOST_NAMED_LEVELS)
    places = range(0, len(levels), stride) if "data" in plotted.groups else range(0)
    names = [(f"{v:g}" if isinstance(v, float) else str(v))[:10] for v in levels[::stride]]
    names = ["".join(filter(str.isprintable, name)) for name in names[: len(places)]]
    axis.set_ticks(places, names, parse_math=False, fontsize=7)


def _slant(axes: Axes, plotted: Plotted) -> None:
    """Name the levels along x, at a slant if there are many."""
    _name_levels(axes.xaxis, plotted)
    if len(plotted.column.levels) > 3:
        for label in axes.get_xticklabels():
            label.set(rotation=25, rotation_mode="anchor", horizontalalignment="right")


def table_figure(flow: Flow, data: Rows | None, samples: Rows) -> Figure:
    """One column as a histogram, two as a plane, and more as pairs; with the density if it fits."""
    plotted = _plotted(flow, data, samples)
    codec = flow.codec
    plain = not (codec.discrete or codec.context or any(p.stepped for p in plotted))
    density = plain and codec.row_shape == codec.shape == (len(plotted),)
    if len(plotted) > 2:
        return _pairs(plotted)
    return (_line if len(plotted) == 1 else _plane)(flow if density else None, *plotted)


def _line(flow: Flow | None, x: Plotted) -> Figure:
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    _histograms(axes, x, 60)
    if flow:
        grid = np.linspace(*x.span(), 600)
        axes.plot(
            grid, flow.log_prob(grid).exp().cpu(), color="black", linewidth=1, label="density"
        )
    _slant(axes, x)
    axes.set_xlabel(x.name, parse_math=False)
    axes.legend(frameon=False)
    return figure


def _plane(flow: Flow | None, x: Plotted, y: Plotted) -> Figure:
    titles = [*map(str.capitalize, x.groups), *(["Learned density"] if flow else [])]
    figure = Figure((3.6 * len(titles), 3.9), layout="constrained")
    panels = figure.subplots(1, len(titles), sharex=True, sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, x.groups, strict=False):
        _scatter(axes, x, y, name, 3)
    if flow:
        side = 200 if flow.chunk_rows > 1000 else 80
        grid = np.stack(np.meshgrid(np.linspace(*x.span(), side), np.linspace(*y.span(), side)), -1)
        log_density = flow.log_prob(grid).cpu()
        density = (log_density - log_density.max()).exp().numpy()
        extent, top = (*x.span(), *y.span()), np.quantile(density, 0.999)
        panels[-1].imshow(density, "magma", origin="lower", extent=extent, aspect="auto", vmax=top)
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
        axes.set_xlabel(x.name, parse_math=False)
        _slant(axes, x)
    panels[0].set_ylabel(y.name, parse_math=False)
    _name_levels(panels[0].yaxis, y)
    return figure


def _pairs(plotted: list[Plotted]) -> Figure:
    """A triangle of pairs for the data, and one just like it for the samples."""
    shown, groups = plotted[:MOST_PAIRED], list(plotted[0].groups)
    side = len(shown)
    block = side * PANEL + MARGIN
    width, height = len(groups) * block + 0.2, block + 0.5
    figure, size = Figure((width, height)), 0.94 * PANEL
    for k, name in enumerate(groups):
        for i, j in zip(*np.tril_indices(side), strict=True):
            left, bottom = k * block + MARGIN + j * PANEL, MARGIN + (side - 1 - i) * PANEL
            axes = figure.add_axes((left / width, bottom / height, size / width, size / height))
            if i == j:
                _histograms(axes, shown[i], 30)
            else:
                _scatter(axes, shown[j], shown[i], name, 2)
            _ticks(axes.xaxis, shown[j] if i == side - 1 else None, 90)
            _ticks(axes.yaxis, shown[i] if j == 0 < i else None, 0)
        title = name.capitalize()
        if len(plotted) > side:
            title += f": the first {side} of {len(plotted):,} columns"
        middle = (k * block + MARGIN + side * PANEL / 2) / width
        figure.text(middle, 1 - 0.35 / height, title, color=COLORS[name], size=14, ha="center")
    return figure


def _ticks(axis: Axis, plotted: Plotted | None, rotation: int) -> None:
    """The scale and name of a column, on the rim of a pair plot. Inner panels have neither."""
    if plotted is None:
        axis.set_visible(False)
        return
    axis.set_major_locator(MaxNLocator(4, integer=plotted.stepped))
    axis.set_major_formatter("{x:.10g}")
    axis.set_tick_params(labelsize=7, labelrotation=rotation, length=2, pad=1)
    _name_levels(axis, plotted)
    axis.set_label_text(plotted.name[:17], parse_math=False, fontsize=8)


def marginals_figure(flow: Flow, data: Rows, samples: Rows) -> Figure:
    shown = [p for p in _plotted(flow, data, samples) if not p.column.given][:MOST_MARGINALS]
    rows = math.ceil(len(shown) / 4)
    figure = Figure((10, 1.9 * rows))
    figure.subplots_adjust(0.04, 0.25 / rows, 0.98, 1 - 0.2 / rows, 0.12, 0.75)
    for i, plotted in enumerate(shown):
        axes = figure.add_subplot(rows, 4, i + 1, yticks=[])
        axes.locator_params("x", nbins=4, integer=plotted.stepped)
        axes.tick_params(labelsize=8)
        _histograms(axes, plotted, 40)
        _slant(axes, plotted)
        empty = " / ".join(f"{np.isnan(values).mean():.1%}" for values in plotted.groups.values())
        title = f"{plotted.name}\nempty: {empty}" if plotted.column.missing else plotted.name
        axes.set_title(title, parse_math=False, fontsize=9)
    return figure
