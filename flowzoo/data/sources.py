"""From the config's `data` section, or from objects in Python, to checked tensors."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Dataset, Splits
from flowzoo.data.images import as_pixels, holds_images, read_images
from flowzoo.data.tables import numbers, read_table
from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.codecs import (
    Codec,
    TableCodec,
    as_tensor,
    default_names,
    is_frame,
    names_of,
    select_columns,
)
from flowzoo.registry import factory

FEWEST_ROWS = 10
MOST_COLUMNS = 4096
LARGEST_VALUE = 1e150  # its square must fit in a float64


def named_dataset(settings: DataSettings) -> Dataset | None:
    return None if settings.dataset is None else factory("dataset", settings.dataset)()


def true_density(settings: DataSettings) -> Callable[[Tensor], Tensor | None] | None:
    dataset = named_dataset(settings)
    return dataset.log_prob if dataset and not (settings.val or settings.test) else None


def are_images(settings: DataSettings, data: Any = None) -> bool:
    if data is not None:
        return np.ndim(data) > 2
    if dataset := named_dataset(settings):
        return dataset.images
    if settings.path is None:
        raise FlowzooError("The config names no data. Set data.path=FILE or data.dataset=NAME.")
    return holds_images(Path(settings.path))


def read_frame(path: str | Path, settings: DataSettings, text: bool = False) -> Any:
    keys = ("encoding", "separator", "decimal", "header", "skip")
    return read_table(Path(path), text=text, **{key: getattr(settings, key) for key in keys})


def image_size(settings: DataSettings) -> tuple[int, int] | None:
    size = [settings.resize] * 2 if isinstance(settings.resize, int) else settings.resize
    if size is not None and len(size) != 2:
        raise FlowzooError(f"data.resize is one side or [height, width], not {size}.")
    return None if size is None else (size[0], size[1])


def as_images(data: Any, source: str) -> Tensor:
    array = data.detach().cpu().numpy() if isinstance(data, Tensor) else np.asarray(data)
    return as_tensor(as_pixels(array, source), "images")


def as_table(
    data: Any, source: str, columns: list[str] | None = None, allow_nan: bool = False
) -> tuple[Tensor, list[str]]:
    """Finite rows and their columns' names. A DataFrame is matched to `columns`, if given."""
    if is_frame(data):
        frame = select_columns(data, columns or names_of(data), source)
        rows, columns = as_tensor(numbers(frame, source), "rows"), columns or names_of(data)
    else:
        rows = as_tensor(data, "rows").detach().cpu()
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or (columns and len(columns) != rows.shape[1]):
            wanted = f"(rows, {len(columns) if columns else 'columns'})"
            raise FlowzooError(f"{source}: expected shape {wanted}, not {tuple(rows.shape)}.")
        rows = rows if rows.is_floating_point() else rows.double()
        columns = columns or default_names(rows.shape[1])
    limit = min(LARGEST_VALUE, torch.finfo(rows.dtype).max)
    if rows.numel() and not max(-rows.min(), rows.max()) <= limit:
        bad = rows.abs() > limit if allow_nan else ~(rows.abs() <= limit)
        for row, column in bad.nonzero()[:1].tolist():
            value = rows[row, column]
            fault = "infinite" if value.isinf() else f"beyond ±{limit:g}"
            raise FlowzooError(
                f"{source}: column '{columns[column]}' is "
                f"{'empty or NaN' if value.isnan() else fault} in data row {row + 1} "
                f"({int(bad.sum())} such cells in all). Correct the cell or remove its row."
            )
    return rows, columns


def held_out(count: int, fraction: float, seed: int) -> tuple[Tensor, Tensor]:
    """The indices of the rows kept for training, and of those held out."""
    if count < FEWEST_ROWS:
        raise FlowzooError(f"Training needs at least {FEWEST_ROWS} rows, and there are {count}.")
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    held = min(max(2, round(count * fraction)), count - 2)
    return order[held:], order[:held]


def read_rows(data: Any, settings: DataSettings, like: Splits | None = None) -> Splits:
    """One file, or one object in memory, as `train`; in the columns or shape of `like`, if given."""
    on_disk = isinstance(data, str | Path)
    source = str(data) if on_disk else "The data"
    if like is not None:
        images = like.columns is None
    else:
        images = are_images(settings, None if on_disk else data)
    if images:
        pixels = read_images(Path(data), size=image_size(settings)).pixels if on_disk else data
        rows, columns = as_images(pixels, source), None
        if like is not None and rows.shape[1:] != like.train.shape[1:]:
            raise FlowzooError(
                f"{source}: the images have shape {tuple(rows.shape[1:])}, but the model's have "
                f"{tuple(like.train.shape[1:])}. data.resize changes height and width."
            )
    else:
        table = read_frame(data, settings) if on_disk else data
        if like is None and settings.drop:
            table = _without(table, settings.drop)
        elif not (like is None or is_frame(table)) and settings.drop:
            table = _without(table, [])
        rows, columns = as_table(table, source, like.columns if like else None)
    if not len(rows):
        raise FlowzooError(f"{source}: there are no rows.")
    return Splits(rows, columns=columns)


def read_for(codec: Codec, data: Any, settings: DataSettings) -> Tensor:
    """The rows of a file, as a trained model's codec takes them."""
    columns = codec.columns if isinstance(codec, TableCodec) else None
    return read_rows(data, settings, Splits(torch.empty(0, *codec.shape), columns=columns)).train


def _without(table: Any, dropped: list[str]) -> Any:
    import pandas as pd

    frame = table if is_frame(table) else pd.DataFrame(np.asarray(table))
    names = names_of(frame)
    for name in dropped:
        if name not in names:
            raise unknown("column", name, names)
    return frame.set_axis(names, axis=1).drop(columns=dropped)


def load_splits(settings: DataSettings, seed: int, train: Any = None, val: Any = None) -> Splits:
    """The training, validation and test rows of a run. `train` and `val` stand in for files."""
    dataset = named_dataset(settings)
    if dataset is None:
        splits = read_rows(settings.path if train is None else train, settings)
    elif settings.drop or settings.resize:
        raise FlowzooError("data.drop and data.resize apply to files, not to a named data set.")
    else:
        splits = dataset.load(Path(settings.root))
        if not dataset.images:
            splits.columns = splits.columns or default_names(splits.train.shape[1])
    if (val := settings.val if val is None else val) is not None:
        splits.val = read_rows(val, settings, splits).train
    if settings.test is not None:
        splits.test = read_rows(settings.test, settings, splits).train
    if splits.val is None:
        kept, held = held_out(len(splits.train), settings.val_fraction, seed)
        splits.train, splits.val = splits.train[kept], splits.train[held]
    if splits.columns is not None:
        _check_columns(splits.train, splits.columns)
    return splits


def _check_columns(rows: Tensor, columns: list[str]) -> None:
    if not 0 < len(columns) <= MOST_COLUMNS:
        raise FlowzooError(f"A table needs 1 to {MOST_COLUMNS} columns, and has {len(columns)}.")
    low, high = rows.aminmax(dim=0)
    for (i,) in (low == high).nonzero().tolist():
        raise FlowzooError(
            f"Column '{columns[i]}' is {low[i]:g} in every training row, so it has no density. "
            f"Leave it out with --drop '{columns[i]}'."
        )
