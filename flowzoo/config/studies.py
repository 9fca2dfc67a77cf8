"""A study's YAML file, and the cells that it stands for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from flowzoo.config.models import is_yaml
from flowzoo.config.overrides import dotted
from flowzoo.config.settings import Seed, checked
from flowzoo.config.yamlio import read_yaml
from flowzoo.errors import FlowzooError, unknown
from flowzoo.registry import find

MAX_CELLS = 10_000


@dataclass
class FigureSettings:
    """Each of `y` against `x`: the median over the seeds, in a band from lowest to highest."""

    y: list[str]
    x: str = "step"
    columns: str | None = None
    rows: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    log: list[str] = field(default_factory=list)


@dataclass
class Cell:
    labels: dict[str, Any]
    overrides: dict[str, Any]


@dataclass
class Study:
    source: str
    grid: Any
    seeds: list[Seed] = field(default_factory=lambda: [0, 1, 2])
    set: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)

    def axes(self) -> list[str]:
        return list(dict.fromkeys(axis for grid in self.grid for axis in grid))

    def cells(self, overrides: Mapping[str, Any]) -> list[Cell]:
        """Every combination in each grid, for each seed. An override of an axis sets its values."""
        common = {key: value for key, value in overrides.items() if key not in self.axes()}
        grids = [
            {axis: _levels(axis, levels, overrides.get(axis)) for axis, levels in grid.items()}
            for grid in self.grid
        ]
        count = len(self.seeds) * sum(math.prod(map(len, grid.values())) for grid in grids)
        if not 0 < count <= MAX_CELLS:
            raise FlowzooError(f"A study needs 1 to {MAX_CELLS:,} cells, and this has {count:,}.")
        cells = []
        for seed, grid in product(self.seeds, grids):
            for levels in product(*grid.values()):
                changes = dotted(self.set)
                for _, more in levels:
                    changes |= dotted(more)
                if changes.pop("wandb.mode", None) in ("disabled", "off", False):
                    changes["wandb.mode"] = "disabled"  # all that a file may do over WANDB_MODE
                labels = {axis: label for axis, (label, _) in zip(grid, levels, strict=True)}
                cells.append(Cell(labels | {"seed": seed}, changes | common | {"seed": seed}))
        return cells


def _levels(axis: str, levels: Any, chosen: Any) -> list[tuple[Any, dict[str, Any]]]:
    """An axis as labels with their overrides. A list holds values of the key of that name."""
    chosen = chosen if chosen is None or isinstance(chosen, list) else [chosen]
    if isinstance(levels, list):
        values = levels if chosen is None else chosen
        return [(str(v) if isinstance(v, dict | list) else v, {axis: v}) for v in values]
    if not isinstance(levels, dict) or not all(isinstance(v, dict) for v in levels.values()):
        raise FlowzooError(
            f"The axis '{axis}' must be a list of values, or labels that each hold overrides."
        )
    return [(label, levels[label]) for label in levels if chosen is None or label in chosen]


def read_study(name: str, seeds: Any = None) -> Study:
    """A bundled study by name, or the one in a YAML file."""
    path = Path(name) if is_yaml(name) else find("study", name).value
    tree = read_yaml(path)
    if seeds is not None:
        tree["seeds"] = seeds if isinstance(seeds, list) else [seeds]
    study = checked(Study, tree, "study")
    if is_yaml(name) and (beside := path.parent / study.source).is_file():
        study.source = str(beside)
    study.grid = study.grid if isinstance(study.grid, list) else [study.grid]
    if not all(isinstance(part, dict) for part in (*study.grid, study.set, study.figures)):
        raise FlowzooError(f"In {path}, 'grid', 'set' and 'figures' must hold keys and values.")
    if "seed" in study.axes() or len(set(study.seeds)) < len(study.seeds):
        raise FlowzooError(f"In {path}, list each seed once, under 'seeds'.")
    figures = study.figures or {"curves": {"y": ["val_log_prob"]}}
    study.figures = {
        key: checked(FigureSettings, value, "figure") for key, value in figures.items()
    }
    for key, figure in study.figures.items():
        if Path(str(key)).name != key:
            raise FlowzooError(f"A figure's name becomes a file name, which '{key}' cannot be.")
        for axis in (figure.rows, figure.columns, *figure.where):
            if axis is not None and axis not in study.axes():
                raise unknown("axis", axis, study.axes())
        if figure.x not in (along := ["step", "epoch", "seconds", *study.axes()]):
            raise unknown("axis", figure.x, along)
    return study
