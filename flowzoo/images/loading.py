"""Images from files or from memory, as training takes them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data import split
from flowzoo.data.medium import Loaded, source_name
from flowzoo.errors import FlowzooError
from flowzoo.images.classes import image_codec, image_rows
from flowzoo.images.files import Images, classes_of, is_labelled, read_images
from flowzoo.images.pixels import to_pixels


def _size(settings: DataSettings) -> tuple[int, int] | None:
    size = [settings.resize] * 2 if isinstance(settings.resize, int) else settings.resize
    if size is not None and len(size) != 2:
        raise FlowzooError(f"data.resize is one side or [height, width], not {size}.")
    return None if size is None else (size[0], size[1])


def get_images(data: Any, settings: DataSettings, shape: tuple[int, ...] | None = None) -> Images:
    """A folder, a file, an array or tensor, or a pair of one and its labels, as uint8 images.

    They must have `shape` if it is given.
    """
    if isinstance(data, str | Path):
        images = read_images(Path(data), size=_size(settings))
    elif settings.resize:
        raise FlowzooError("data.resize applies to files, not to a named data set or an array.")
    else:
        pixels, *labels = (
            np.asarray(part.detach().cpu() if isinstance(part, Tensor) else part)
            for part in (data if is_labelled(data) else [data])
        )
        if labels and labels[0].shape not in (pixels.shape[:1], (len(pixels), 1)):
            raise FlowzooError(
                f"{len(pixels)} images need one label each, but the labels have shape "
                f"{labels[0].shape}. For one-hot labels, take argmax(1)."
            )
        classes = classes_of(labels[0]) if labels else (None, None)
        images = Images(to_pixels(pixels, "The data"), None, *classes)
    if shape is not None and images.pixels.shape[1:] != shape:
        raise FlowzooError(
            f"{source_name(data)}: the images have shape {images.pixels.shape[1:]}, but the "
            f"model's have {shape}. data.resize changes height and width."
        )
    return images


def load(
    train: Any, val: Any, codec: Any, settings: DataSettings, seed: int, version: int
) -> Loaded:
    found = get_images(train, settings, codec.shape if codec else None)
    codec = image_codec(found, settings, codec, source_name(train))
    rows = image_rows(found, codec, settings, source_name(train))
    if val is None:
        keys = split.repeat_keys(rows) if version > 1 else None
        rows = rows[torch.from_numpy(split.shuffled(len(rows), seed, keys))]
    return Loaded(codec, rows, {})
