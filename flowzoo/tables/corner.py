"""A corner plot of samples: each column with its quantiles, and each pair's credible regions."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy.ndimage import gaussian_filter
from torch import Tensor

from flowzoo.figures import BLUE
from flowzoo.tables.columns import Column, level_index

USUAL_SAMPLES = 20_000
MOST_COLUMNS, MOST_DOTS, MOST_TICKS = 12, 2000, 4
QUANTILES, REGIONS = (0.16, 0.5, 0.84), (0.95, 0.68)
BARS, CELLS, SMOOTHING = 40, 80, 10.0  # in cells, over the sixth root of the number of samples
PANEL, SMALLEST, MARGIN, TOP = 1.7, 4.0, 0.9, 0.55  # inches


class _Values(NamedTuple):
    """One column's samples, with levels as their places, and the range to show."""

    column: Column
    values: np.ndarray
    low: float
    high: float
    step: float

    def edges(self, count: int) -> np.ndarray:
        """Of about so many bins, which hold equally many steps."""
        if not self.step:
            return np.linspace(self.low, self.high, count + 1)
        width = self.step * math.ceil((self.high - self.low) / count / self.step)
        return self.low + width * np.arange(math.ceil((self.high - self.low) / width) + 1)


def corner_figure(columns: Sequence[Column], rows: Tensor) -> Figure:
    """`rows` are samples of the `columns`. Those that vary are drawn, up to `MOST_COLUMNS`."""
    places = [i for i, column in enumerate(columns) if column.kind != "constant"] or [0]
    shown = [_values(columns[i], rows[:, i].detach().cpu().double()) for i in places[:MOST_COLUMNS]]
    side = max(SMALLEST, PANEL * len(shown)) + MARGIN + TOP
    figure = Figure((side, side))
    near, far = MARGIN / side, 1 - TOP / side
    grid = figure.add_gridspec(
        len(shown), len(shown), left=near, bottom=near, right=far, top=far, wspace=0.06, hspace=0.06
    )
    for j, i in combinations_with_replacement(range(len(shown)), 2):
        axes = figure.add_subplot(grid[i, j], xlim=(shown[j].low, shown[j].high))
        if i == j:
            _marginal(axes, shown[i])
        else:
            _pair(axes, shown[j], shown[i])
        _scale(axes.xaxis, shown[j] if i == len(shown) - 1 else None)
        _scale(axes.yaxis, shown[i] if j == 0 < i else None)
    notes = [f"{len(rows):,} samples", "Lines: the 16%, 50% and 84% quantiles"]
    notes += ["Regions: 68% and 95% of the samples"] * (len(shown) > 1)
    notes += [f"The first {len(shown)} of {len(places):,} columns"] * (len(places) > len(shown))
    figure.text(far, far - 0.01, "\n".join(notes), ha="right", va="top", size=7, color="0.35")
    return figure


def _values(column: Column, samples: Tensor) -> _Values:
    if column.levels:
        places = level_index(samples, column).numpy()
        return _Values(column, places, -0.5, len(column.levels) - 0.5, 1)
    values = samples.numpy()
    if column.period:  # in one piece around their mean, even if that takes them past the seam
        start, period = column.period[0], column.period[1] - column.period[0]
        mean = np.angle(np.nansum(np.exp((values - start) / period * math.tau * 1j))) % math.tau
        values = values - period * np.round((values - start) / period - mean / math.tau)
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high = np.quantile(known, [0.001, 0.999], method="nearest")
    step = column.step if column.rounded else 0
    margin = step / 2 or (0 if high > low else max(1, abs(high) * 1e-6))
    return _Values(column, values, low - margin, high + margin, step)


def _marginal(axes: Axes, x: _Values) -> None:
    known = x.values[np.isfinite(x.values)]
    axes.stairs(*np.histogram(known, x.edges(BARS)), color=BLUE, linewidth=1.3)
    title = x.column.name[:20]
    if len(known) and not (x.column.levels or x.column.dates):
        low, middle, high = quantiles = np.quantile(known, QUANTILES)
        for value in quantiles:
            axes.axvline(value, color="0.35", linestyle="--", linewidth=0.7)
        digits = max(0, 1 - math.floor(math.log10((high - low) / 2 or 1)))
        title += f"\n{middle:z.{digits}f} +{high - middle:.{digits}f} −{middle - low:.{digits}f}"
    axes.set_title(title, parse_math=False, fontsize=9)


def _pair(axes: Axes, x: _Values, y: _Values) -> None:
    axes.set_ylim(y.low, y.high)
    random = np.random.default_rng(0)
    points = np.stack(
        [v.values + v.step * random.uniform(-0.5, 0.5, len(v.values)) for v in (x, y)]
    )
    points = points[:, np.isfinite(points).all(0)]
    edges = [np.linspace(v.low, v.high, CELLS + 1) for v in (x, y)]
    counts = np.histogram2d(points[0], points[1], edges)[0]
    if not counts.any():
        return
    density = gaussian_filter(counts, SMOOTHING / points.shape[1] ** (1 / 6))
    # The heights come from the samples themselves, so smoothing does not widen a region.
    order = np.argsort(-density, axis=None)
    held = counts.ravel()[order].cumsum() / points.shape[1]
    heights = np.unique(
        density.ravel()[order][np.searchsorted(held, REGIONS).clip(0, len(held) - 1)]
    )
    axes.plot(*points[:, :MOST_DOTS], ".", color="0.6", markersize=1.5, markeredgewidth=0, zorder=0)
    grid = [np.linspace(v.low, v.high, CELLS) for v in (x, y)]
    colors = [1 - share * (1 - np.array(to_rgba(BLUE))) for share in (0.25, 0.6)]
    axes.contourf(*grid, density.T, [*heights, 2 * density.max()], colors=colors)
    axes.contour(*grid, density.T, heights, colors=BLUE, linewidths=0.7)


def _scale(axis: Axis, values: _Values | None) -> None:
    """The ticks and the name of a column, on the rim. Inner panels have neither."""
    if values is None:
        axis.set_visible(False)
        return
    column = values.column

    def spelt(value: float, _: int) -> str:
        if column.levels:
            shown = column.shown(column.levels[int(value) % len(column.levels)])
            return "".join(filter(str.isprintable, shown))[:10].replace("$", r"\$")
        return column.shown(value)[:10] if column.dates else f"{value:z.10g}"

    axis.set_major_locator(MaxNLocator(MOST_TICKS, integer=values.step >= 1))
    axis.set_major_formatter(FuncFormatter(spelt))
    axis.set_tick_params(labelsize=8, labelrotation=45, length=2, pad=1)
    axis.set_label_text(column.name[:20], parse_math=False, fontsize=9)
