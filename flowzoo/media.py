"""The one choice between tables and images, and reading data and models through it."""

import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Dataset, Rows, RunData, Splits
from flowzoo.data.medium import Medium, source_name
from flowzoo.data.split import split
from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Codec
from flowzoo.flow.flow import Flow
from flowzoo.flow.loading import read_flow
from flowzoo.images.files import holds_images, is_labelled
from flowzoo.registry import factory
from flowzoo.runfolder import FORMAT_VERSION

TABLE, IMAGE = "table", "image"
PACKAGES = {TABLE: "tables", IMAGE: "images"}
BLOCK_ROWS = 1 << 15


def medium(name: str) -> Medium:
    return import_module(f"flowzoo.{PACKAGES[name]}.medium")


def medium_name(settings: DataSettings, data: Any = None) -> str:
    """Of `data` in memory, or else of the data that the settings name."""
    if data is not None:
        images = is_labelled(data) or np.ndim(data) > 2
    elif dataset := named_dataset(settings):
        images = dataset.images
    elif settings.path is not None:
        images = holds_images(Path(settings.path))
    else:
        raise FlowzooError("The config names no data. Set data.path=FILE or data.dataset=NAME.")
    return IMAGE if images else TABLE


def plain_codec(shape: tuple[int, ...], context: int = 0) -> Codec:
    """For rows of (columns,) or (channels, height, width)."""
    return medium(TABLE if len(shape) == 1 else IMAGE).plain_codec(shape, context)


def restore_codec(description: dict[str, Any]) -> Codec:
    return medium(description["type"]).restore(description)


def read_model(path: Path) -> Flow:
    """The flow in a model file, on the CPU and in eval mode."""
    return read_flow(path, restore_codec)


def named_dataset(settings: DataSettings) -> Dataset | None:
    return None if settings.dataset is None else factory("dataset", settings.dataset)()


def true_density(settings: DataSettings) -> Callable[[Tensor], Tensor | None] | None:
    """A named data set's own density, unless the run models something else."""
    dataset = named_dataset(settings)
    changes = "val", "test", "drop", "given", "weight", "kinds"
    return dataset.log_prob if dataset and not any(getattr(settings, k) for k in changes) else None


def read_for(codec: Codec, data: Any, settings: DataSettings) -> Rows:
    """A file or an object in memory, as a model's codec takes it."""
    rows = medium(codec.medium).read(data, codec, settings)
    if not len(rows):
        raise FlowzooError(f"{source_name(data)}: there are no rows.")
    return rows


def _part(splits: Splits, name: str) -> Any:
    """One split of a named data set, with its columns' names or its labels."""
    rows = getattr(splits, name)
    if rows is not None and splits.columns:
        import pandas as pd

        frame = pd.DataFrame(np.asarray(rows), columns=splits.columns, copy=False)
        frame.attrs["named"] = False
        return frame
    return (rows, splits.labels[name]) if name in splits.labels else rows


def load_data(
    settings: DataSettings,
    seed: int,
    train: Any = None,
    val: Any = None,
    codec: Codec | None = None,
    version: int = FORMAT_VERSION,
) -> RunData:
    """`train` and `val` stand in for files. Without a trained model's `codec`, one is inferred."""
    found = medium(medium_name(settings, train))
    if codec is not None and found is not medium(codec.medium):
        raise FlowzooError(f"The data are {found.WORDS}, but the model's are not.")
    train = settings.path if train is None else train
    val, test = settings.val if val is None else val, settings.test
    if dataset := named_dataset(settings):
        splits = dataset.load(Path(settings.root))
        train, test = _part(splits, "train"), test or _part(splits, "test")
        val = _part(splits, "val") if val is None else val
    codec, rows, left_out = found.load(train, val, codec, settings, seed, version)
    if val is None:
        rows, validation = split(rows, settings.val_fraction)
    else:
        validation = read_for(codec, val, settings)
    for part in (rows, validation):
        if part.weight is not None and not part.weight.any():
            raise FlowzooError("The training or the validation rows all have weight zero.")
    tested = None if test is None else read_for(codec, test, settings)
    return RunData(codec, rows, validation, tested, left_out)


def check_trainable(codec: Codec, rows: Rows, name: str) -> None:
    """Refuse rows that the codec gives no density, as a kind set by hand or a trained model can."""
    for start in range(0, len(rows), BLOCK_ROWS):
        part = rows[start : start + BLOCK_ROWS]
        if faults := codec.faults(part.values, part.context):
            assert part.number is not None
            raise FlowzooError(
                f"In row {int(part.number[faults[0].rows].min())} of the {name} data, "
                f"{faults[0].reason}. Correct the row, or train a new model with another kind for "
                "that column."
            )


def fingerprint(data: RunData) -> int:
    """Changes when the rows that training sees do."""
    crc = zlib.crc32(repr(data.codec.describe()).encode())
    for rows in (data.train, data.val):
        for part in (rows.values, rows.context, rows.weight):
            for block in () if part is None else part.split(BLOCK_ROWS):
                crc = zlib.crc32(block.contiguous().numpy().data, crc)
    return crc
