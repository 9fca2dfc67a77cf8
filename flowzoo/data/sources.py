"""Reading what the config's `data` section names: files, objects in memory, named data sets."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Dataset
from flowzoo.data.images import Images, as_pixels, classes_of, holds_images, read_images
from flowzoo.data.tables import read_table
from flowzoo.errors import FlowzooError
from flowzoo.flow.codecs import is_frame
from flowzoo.flow.codecs.frames import names_of
from flowzoo.registry import factory

if TYPE_CHECKING:
    import pandas as pd


def named_dataset(settings: DataSettings) -> Dataset | None:
    return None if settings.dataset is None else factory("dataset", settings.dataset)()


def true_density(settings: DataSettings) -> Callable[[Tensor], Tensor | None] | None:
    """A named data set's own density, unless the run models something else."""
    dataset = named_dataset(settings)
    changes = (
        settings.val,
        settings.test,
        settings.drop,
        settings.given,
        settings.weight,
        settings.kinds,
    )
    return dataset.log_prob if dataset and not any(changes) else None


def are_images(settings: DataSettings, data: Any = None) -> bool:
    if data is not None:
        return _is_labelled(data) or (not is_frame(data) and np.ndim(data) > 2)
    if dataset := named_dataset(settings):
        return dataset.images
    if settings.path is None:
        raise FlowzooError("The config names no data. Set data.path=FILE or data.dataset=NAME.")
    return holds_images(Path(settings.path))


def source_name(data: Any) -> str:
    return str(data) if isinstance(data, str | Path) else "The data"


def reader_options(settings: DataSettings) -> dict[str, Any]:
    return {
        key: getattr(settings, key)
        for key in ("encoding", "separator", "decimal", "header", "skip")
    }


def get_frame(data: Any, settings: DataSettings, strings: Collection[str] = ()) -> "pd.DataFrame":
    """A file, DataFrame, array or tensor as a DataFrame of our own, with text for its names."""
    import pandas as pd

    if isinstance(data, str | Path):
        return read_table(Path(data), strings=strings, **reader_options(settings))
    if not is_frame(data):
        if isinstance(data, Tensor):
            data = data.detach().cpu()
            data = (data.float() if data.dtype == torch.bfloat16 else data).numpy()
        if np.ndim(data) not in (1, 2):
            raise FlowzooError(
                "A table is a path, a DataFrame, or an array or tensor of shape (rows, columns), "
                f"not a {type(data).__name__} of shape {tuple(np.shape(data))}."
            )
        data = pd.DataFrame(data if np.ma.isMA(data) else np.asarray(data), copy=False)
        data.attrs["named"] = False
    return data.set_axis(names_of(data), axis=1)


def image_size(settings: DataSettings) -> tuple[int, int] | None:
    size = [settings.resize] * 2 if isinstance(settings.resize, int) else settings.resize
    if size is not None and len(size) != 2:
        raise FlowzooError(f"data.resize is one side or [height, width], not {size}.")
    return None if size is None else (size[0], size[1])


def get_images(data: Any, settings: DataSettings, shape: tuple[int, ...] | None = None) -> Images:
    """A folder, a file, an array or tensor, or a pair of one and its labels, as uint8 images.

    They must have `shape` if it is given.
    """
    if isinstance(data, str | Path):
        images = read_images(Path(data), size=image_size(settings))
    elif settings.resize:
        raise FlowzooError("data.resize applies to files, not to a named data set or an array.")
    else:
        pixels, *labels = (
            np.asarray(part.detach().cpu() if isinstance(part, Tensor) else part)
            for part in (data if _is_labelled(data) else [data])
        )
        if labels and labels[0].shape not in (pixels.shape[:1], (len(pixels), 1)):
            raise FlowzooError(
                f"{len(pixels)} images need one label each, but the labels have shape "
                f"{labels[0].shape}. For one-hot labels, take argmax(1)."
            )
        classes = classes_of(labels[0]) if labels else (None, None)
        images = Images(as_pixels(pixels, "The data"), None, *classes)
    if shape is not None and images.pixels.shape[1:] != shape:
        raise FlowzooError(
            f"{source_name(data)}: the images have shape {images.pixels.shape[1:]}, but the "
            f"model's have {shape}. data.resize changes height and width."
        )
    return images


def _is_labelled(data: Any) -> bool:
    return isinstance(data, tuple) and [np.ndim(part) > 2 for part in data[:3]] == [True, False]
