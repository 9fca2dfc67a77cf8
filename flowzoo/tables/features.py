"""A table's features are its cells, the given ones too."""

import torch

from flowzoo.data.dataset import Rows
from flowzoo.data.features import Feature, Features
from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.table import codec_of
from flowzoo.tables.columns import Column, plain_columns


def table_features(flow: Flow, rows: Rows) -> Features:
    codec = codec_of(flow)
    columns, given = codec.columns, codec.given or plain_columns(codec.context)
    parts = [part.double() for part in (rows.values, rows.context) if part is not None]
    described = [_feature(c, False) for c in columns] + [_feature(c, True) for c in given]
    return Features(torch.cat(parts, 1), described)


def _feature(column: Column, given: bool) -> Feature:
    if column.labelled:
        return Feature(column.name, "label", given)
    return Feature(column.name, "level" if column.levels else "number", given)
