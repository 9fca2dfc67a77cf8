"""A table's training rows, with the codec that they call for."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from flowzoo.config.settings import DataSettings
from flowzoo.data import split
from flowzoo.data.medium import Loaded, source_name
from flowzoo.errors import FlowzooError
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import TableCodec
from flowzoo.tables.files import read_chunks
from flowzoo.tables.files.carried import KEPT_BY_SAMPLES, TYPES
from flowzoo.tables.frames import is_frame, match_column, matcher, places_in
from flowzoo.tables.infer import format1
from flowzoo.tables.infer.kinds import How
from flowzoo.tables.infer.schema import infer_codec
from flowzoo.tables.rows import for_codec, get_frame, labelled_names, to_rows


def load_table(
    train: Any, val: Any, codec: TableCodec | None, settings: DataSettings, seed: int, version: int
) -> Loaded:
    if version == 1 and settings.missing is None:
        settings = replace(settings, missing=format1.MISSING)
    settings = for_codec(settings, codec)
    # A category that the user names is read as text, which keeps 007 apart from 7.
    texts = [name for name, kind in settings.kinds.items() if kind in ("category", "identifier")]
    frame = get_frame(train, settings, labelled_names(codec) if codec else texts)
    source = source_name(train)
    labels = list(train.columns) if is_frame(train) else None
    left_out: dict[str, str] = {}
    split.held_out_count(len(frame), settings.val_fraction)  # refuses too few rows
    if codec is None:
        texts = [str(name) for name, cells in frame.items() if cells.dtype.kind == "O"]
        others = None if val is None else get_frame(val, settings, texts)
        infer = settings.infer and settings.dataset is None
        how = How(infer, settings.min_count, source, isinstance(train, str | Path))
        codec, left_out = infer_codec(frame, labels, others, settings, how, version)
        if version > 1 and how.from_file and Path(train).suffix.lower() in (".parquet", ".pq"):
            codec = _with_stored_types(codec, Path(train))
    else:
        _check_same_columns(codec, settings)
    weight = codec.weight
    if settings.weight:
        weight = frame.columns[places_in(frame, [settings.weight], source)[0]]
    keys = None
    if len(frame) <= split.MOST_COMPARED:
        places = places_in(frame, [column.name for column in codec.table], source)
        keys = pd.util.hash_pandas_object(frame.iloc[:, places], index=False).to_numpy()
    order = split.shuffled(len(frame), seed, keys)
    codec = codec.weighted_by(weight)
    return Loaded(codec, to_rows(frame, codec, source, order=order), left_out)


def _with_stored_types(codec: TableCodec, path: Path) -> TableCodec:
    first = next(read_chunks(path, rows=1)).text
    own = {
        name: {"b": "BOOLEAN"}.get(cells.dtype.kind)
        or ("FLOAT" if cells.dtype == "float32" else "")
        for name, cells in first.items()
    }
    types = own | first.attrs.get(TYPES, {})
    kept = {name: kind for name, kind in types.items() if kind in KEPT_BY_SAMPLES}
    columns = [c if c.pooled else replace(c, stored=kept.get(c.name, "")) for c in codec.table]
    return SpreadCodec(replace(codec.layout, columns=columns))


def _check_same_columns(codec: TableCodec, settings: DataSettings) -> None:
    for option, names, columns in (
        ("given", settings.given, codec.given),
        ("target", settings.target, codec.columns),
    ):
        own = matcher([column.name for column in columns])
        if names and {match_column(own, name) for name in names} != {*own.values()}:
            raise FlowzooError(
                f"A trained model keeps the {option} columns that it has. Leave --{option} out."
            )
    places = matcher([column.name for column in codec.table])
    if any(match_column(places, name) is not None for name in settings.drop):
        raise FlowzooError("A trained model keeps the columns that it has. Leave --drop out.")
