"""A study's figures: panels of lines, each the median over the seeds in a band of their range."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from flowzoo.config.studies import FigureSettings
from flowzoo.errors import unknown
from flowzoo.figures import png, write_png


def _groups(table: pd.DataFrame, axis: str | None) -> list[Any]:
    return [None] if axis is None else list(table[axis].dropna().unique())


def _label(axis: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{axis.rpartition('.')[2]} {value}"


@rc_context({"text.parse_math": False})
def draw_figure(table: pd.DataFrame, axes: list[str], settings: FigureSettings, path: Path) -> None:
    """Each combination of the axes that neither `x` nor the panels use gets a line."""
    for name in settings.y:
        if name not in table:
            raise unknown(f"quantity for the figure {path.stem}", name, table.columns)
    for axis, wanted in settings.where.items():
        table = table[table[axis].isin(wanted if isinstance(wanted, list) else [wanted])]
    if table.empty:
        warnings.warn(
            f"No cell meets the 'where' of {path.name}, so it is not drawn.", stacklevel=1
        )
        return
    used = (settings.x, settings.rows, settings.columns)
    free = [axis for axis in axes if axis not in used and table[axis].nunique() > 1]
    names = [
        ", ".join(_label(a, v) for a, v in zip(free, values, strict=True) if pd.notna(v))
        for values in table[free].to_numpy(object)
    ]
    table = table.assign(line=names)
    colors = {name: f"C{i}" for i, name in enumerate(dict.fromkeys(names))}
    rows = [(y, row) for y in settings.y for row in _groups(table, settings.rows)]
    columns = _groups(table, settings.columns)
    figure = Figure((max(3.1 * len(columns), 6), 2.5 * len(rows) + 0.6), layout="constrained")
    panels = figure.subplots(len(rows), len(columns), squeeze=False, sharex=True, sharey="row")
    handles = {}
    for i, (y, row) in enumerate(rows):
        for j, column in enumerate(columns):
            part = table
            title: list[str] = []
            for place, value in ((settings.columns, column), (settings.rows, row)):
                if place is not None:
                    part, title = part[part[place] == value], [*title, _label(place, value)]
            for key, line in part.groupby("line", sort=False):
                handles[key] = _band(panels[i, j], line, settings.x, y, colors[str(key)])
            _dress(panels[i, j], ", ".join(title), settings, y)
        panels[i, 0].set_ylabel(y)
    for panel in panels[-1]:
        panel.set_xlabel(settings.x)
    if free:
        figure.legend(handles.values(), map(str, handles), loc="outside upper center", ncols=4)
    write_png(png(figure), path)


def _band(panel: Axes, line: pd.DataFrame, x: str, y: str, color: str) -> Any:
    # Seeds share their steps but not their times, so a time axis is grouped by step as well.
    groups = line.groupby("step" if x == "seconds" else x, sort=False)
    along, values = groups[x].median() if x == "seconds" else groups[x].first(), groups[y]
    panel.fill_between(along, values.min(), values.max(), color=color, alpha=0.2, linewidth=0)
    marker = "o" if len(along) < 10 else None
    return panel.plot(along, values.median(), color=color, marker=marker, markersize=4)[0]


def _dress(panel: Axes, title: str, settings: FigureSettings, y: str) -> None:
    panel.set_title(title, fontsize="medium")
    panel.grid(alpha=0.3)
    for name, axis, set_scale in (
        (settings.x, panel.xaxis, panel.set_xscale),
        (y, panel.yaxis, panel.set_yscale),
    ):
        if name in settings.log:
            set_scale("log", nonpositive="mask")
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(_Sparse(minor_thresholds=(1, 0.4)))


class _Sparse(LogFormatter):
    """matplotlib's choice of which minor ticks to label, written as plain numbers."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""
