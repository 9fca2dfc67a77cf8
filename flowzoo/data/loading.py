"""The training, validation and test rows of a run."""

import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from flowzoo.config.settings import DataSettings
from flowzoo.data.classes import image_codec, image_rows
from flowzoo.data.dataset import Rows, RunData
from flowzoo.data.encoding import faults, labelled_names, to_rows
from flowzoo.data.sources import are_images, get_frame, get_images, named_dataset, source_name
from flowzoo.errors import FlowzooError
from flowzoo.flow.codecs import Codec, ImageCodec, TableCodec
from flowzoo.flow.codecs.frames import match, matcher, places_in

if TYPE_CHECKING:
    import pandas as pd

FEWEST_ROWS = 10


def read_for(codec: Codec, data: Any, settings: DataSettings) -> Rows:
    """A file or an object in memory, as a model's codec takes it."""
    if isinstance(codec, TableCodec):
        rows = to_rows(get_frame(data, settings, labelled_names(codec)), codec, source_name(data))
    else:
        rows = image_rows(
            get_images(data, settings, codec.shape), codec, settings, source_name(data)
        )
    if not len(rows):
        raise FlowzooError(f"{source_name(data)}: there are no rows.")
    return rows


def held_out_count(count: int, fraction: float | str) -> int:
    """A tenth by default; up to a fifth of a small table, and no more than 100,000 rows."""
    if count < FEWEST_ROWS:
        raise FlowzooError(f"Training needs at least {FEWEST_ROWS} rows, and there are {count}.")
    if isinstance(fraction, str):
        fraction = min(max(0.1, 100 / count), 0.2, 100_000 / count)
    return min(max(2, round(count * fraction)), count - 2)


def _shuffle(frame: "pd.DataFrame", seed: int) -> np.ndarray:
    """A random order in which repeated rows stay together.

    Otherwise validation would reward a model for learning them by heart. Where rows repeat many
    times over, that is just what discrete data do, and they are shuffled like any others.
    """
    import pandas as pd

    random = np.random.default_rng(seed)
    if len(frame) <= 1_000_000:
        groups, distinct = pd.factorize(pd.util.hash_pandas_object(frame, index=False))
        if np.bincount(groups).max() <= max(10, len(frame) / 500) and len(distinct) >= 50:
            return np.argsort(random.permutation(len(distinct))[groups], kind="stable")
    return random.permutation(len(frame))


def load_data(
    settings: DataSettings,
    seed: int,
    train: Any = None,
    val: Any = None,
    codec: Codec | None = None,
) -> RunData:
    """`train` and `val` stand in for files. Without a trained model's `codec`, one is inferred."""
    train = settings.path if train is None else train
    val, test = settings.val if val is None else val, settings.test
    images = are_images(settings, None if isinstance(train, str) else train)
    if dataset := named_dataset(settings):
        splits = dataset.load(Path(settings.root))
        parts: list[Any] = [splits.train, splits.val, splits.test]
        if splits.columns:
            parts = [
                p if p is None else get_frame(p, settings).set_axis(splits.columns, axis=1)
                for p in parts
            ]
        for i, split in enumerate(("train", "val", "test")):
            parts[i] = (parts[i], splits.labels[split]) if split in splits.labels else parts[i]
        train, val, test = parts[0], parts[1] if val is None else val, test or parts[2]
    if codec is not None and images != isinstance(codec, ImageCodec):
        raise FlowzooError(
            f"The data are {'images' if images else 'a table'}, but the model's are not."
        )
    left_out: dict[str, str] = {}
    read = None
    if images:
        found = get_images(train, settings, codec.shape if codec else None)
        codec = image_codec(found, settings, codec, source_name(train))
        rows = image_rows(found, codec, settings, source_name(train))
        if val is None:
            rows = rows[torch.from_numpy(np.random.default_rng(seed).permutation(len(rows)))]
    else:
        codec, rows, left_out, read = _table(train, val, settings, seed, codec, dataset is None)
    if val is None:
        held = held_out_count(len(rows), settings.val_fraction)
        rows, validation = rows[held:], rows[:held]
    else:
        validation = read or read_for(codec, val, settings)
    for part in (rows, validation):
        if part.weight is not None and not part.weight.any():
            raise FlowzooError("The training or the validation rows all have weight zero.")
    tested = None if test is None else read_for(codec, test, settings)
    return RunData(codec, rows, validation, tested, left_out)


def _table(
    train: Any, val: Any, settings: DataSettings, seed: int, codec: Any, is_users: bool
) -> tuple[TableCodec, Rows, dict[str, str], Rows | None]:
    """Last come the validation rows, if inferring the columns has read them as they are needed."""
    from flowzoo.data.schema import infer_codec

    # A category that the user names is read as text, which keeps 007 apart from 7.
    labels = [name for name, kind in settings.kinds.items() if kind == "category"]
    frame = get_frame(train, settings, labelled_names(codec) if codec else labels)
    source = source_name(train)
    left_out: dict[str, str] = {}
    held_out_count(len(frame), settings.val_fraction)
    others = None
    if codec is None:
        texts = [str(name) for name, cells in frame.items() if cells.dtype.kind == "O"]
        others = None if val is None else get_frame(val, settings, texts)
        codec, left_out = infer_codec(frame, others, settings, settings.infer and is_users, source)
        others = others if {*labelled_names(codec)} <= {*texts} else None
    elif settings.given and {*settings.given} != {column.name for column in codec.given}:
        raise FlowzooError(
            "A trained model keeps the given columns that it has. Leave --given out."
        )
    elif any(match(matcher([c.name for c in codec.table]), n) is not None for n in settings.drop):
        raise FlowzooError("A trained model keeps the columns that it has. Leave --drop out.")
    if settings.weight:
        codec.weight = frame.columns[places_in(frame, [settings.weight], source)[0]]
    modelled = frame.iloc[:, places_in(frame, [column.name for column in codec.table], source)]
    order = _shuffle(modelled, seed)
    del modelled
    rows = to_rows(frame, codec, source, order=order)
    return (
        codec,
        rows,
        left_out,
        None if others is None else to_rows(others, codec, source_name(val)),
    )


def check_trainable(data: RunData) -> None:
    """Refuse rows that the codec gives no density, as a kind set by hand or a trained model can."""
    if not isinstance(data.codec, TableCodec):
        return
    for split, rows in {"training": data.train, "validation": data.val}.items():
        for start in range(0, len(rows), 1 << 15):
            part = rows[start : start + (1 << 15)]
            for reason, where in faults(data.codec, part).items():
                assert part.number is not None
                raise FlowzooError(
                    f"In row {int(part.number[where].min())} of the {split} data, {reason}. "
                    "Correct the row, or train a new model with another kind for that column."
                )


def fingerprint(data: RunData) -> int:
    """Changes when the rows that training sees do."""
    crc = zlib.crc32(repr(data.codec.describe()).encode())
    for rows in (data.train, data.val):
        for part in (rows.values, rows.context, rows.weight):
            for block in () if part is None else part.split(1 << 15):
                crc = zlib.crc32(block.contiguous().numpy().data, crc)
    return crc
