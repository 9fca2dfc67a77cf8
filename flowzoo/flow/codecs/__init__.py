"""Codecs: between the user's rows or pixels and the continuous values that layers take."""

from typing import Any

from flowzoo.flow.codecs.base import Codec, as_tensor, is_frame
from flowzoo.flow.codecs.columns import Column, plain_columns
from flowzoo.flow.codecs.image import ImageCodec
from flowzoo.flow.codecs.table import TableCodec

__all__ = [
    "Codec",
    "Column",
    "ImageCodec",
    "TableCodec",
    "as_tensor",
    "is_frame",
    "plain_columns",
    "restore_codec",
]


def restore_codec(description: dict[str, Any]) -> Codec:
    """The unfitted codec that gave this `describe()`."""
    if description["type"] == "image":
        shape, classes = tuple(description["shape"]), description.get("classes", ())
        return ImageCodec(shape, description["context"], classes)
    columns = [Column(**column) for column in description["columns"]]
    return TableCodec(columns, description["context"], description["weight"], description["width"])
