"""The picture of a conditional model's coverage and ranks."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flowzoo.figures import ORANGE
from flowzoo.report.ranks import Ranks

MOST_COLUMNS, ACROSS, BINS = 12, 4, 10
BAND_ERRORS = 2.6  # a right model stays inside at 99 of 100 points
CAPTION = (
    "A right model stays in the grey. A curve below it, or ranks shaped like a U, mean that it is "
    "over-confident. Ranks that slope mean that it is biased."
)


def ranks_figure(found: Ranks) -> Figure:
    """The joint coverage, and a histogram of ranks for each of the columns that miss most."""
    gaps = found.gaps()
    worst = sorted(gaps, key=lambda name: -gaps[name])[:MOST_COLUMNS]
    names = [name for name in gaps if name in worst]
    across = min(ACROSS, math.ceil(len(names) / 2))
    figure = Figure((3.6 + 1.6 * across, 3.5), layout="constrained")
    halves = figure.add_gridspec(1, 2, width_ratios=[3.6, 1.6 * across])
    left, right = (figure.add_subfigure(halves[i]) for i in range(2))
    _coverage(left.subplots(), found)
    error = math.sqrt((BINS - 1) / found.rows)
    for i, name in enumerate(names):
        axes = right.add_subplot(math.ceil(len(names) / across), across, i + 1, yticks=[])
        axes.axhspan(1 - BAND_ERRORS * error, 1 + BAND_ERRORS * error, color="0.88")
        heights, edges = np.histogram(found.columns[name], BINS, (0, 1), density=True)
        axes.stairs(heights, edges, color=ORANGE, linewidth=1.5, baseline=None)
        axes.set(xlim=(0, 1), ylim=(0, max(2, 1.1 * heights.max())), xticks=[])
        axes.set_title(name[:20], parse_math=False, fontsize=9)
    right.supxlabel("Rank among the samples", fontsize=10)
    return figure


def _coverage(axes: Axes, found: Ranks) -> None:
    levels = np.linspace(0, 1, 101)
    band = BAND_ERRORS * np.sqrt(levels * (1 - levels) / found.rows)
    axes.fill_between(levels, levels - band, levels + band, color="0.88")
    axes.plot(levels, [*map(found.coverage, levels)], color=ORANGE)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="The likeliest region", ylabel="Held-out rows in it")
