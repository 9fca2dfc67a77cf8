"""Images as a model's rows, with their classes as the context."""

import re

import numpy as np
import torch

from flowzoo.config.settings import DataSettings
from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.codec import as_tensor
from flowzoo.images.codec import CLASS, ImageCodec
from flowzoo.images.files import Images
from flowzoo.tables.frames import match, matcher

MOST_CLASSES = 10_000
HOW_TO_LABEL = "Put the images in a folder for each class, or save 'labels' beside them in a .npz"


def _level(name: str) -> int | str:
    """A whole number as one, so that the label 3.0 and the folder 03 are the same class."""
    whole = re.fullmatch(r"\s*(-?\d{1,7})(\.0*)?\s*", name)
    return int(whole[1]) if whole else name


def image_codec(
    images: Images, settings: DataSettings, trained: ImageCodec | None, source: str
) -> ImageCodec:
    """The codec to train on these images: a trained model's, or a new one."""
    given = [name.strip().lower() for name in settings.given]
    columns = settings.drop or settings.target or settings.weight or settings.kinds
    if columns or given not in ([], [CLASS]):
        raise FlowzooError(
            "Images have no columns to drop, give, target, weight by or set the kind of. "
            "To condition on their classes, use --given class."
        )
    if trained is not None and given and not trained.given:
        raise FlowzooError("This trained model takes no class. Leave --given out.")
    if trained is not None or not given:
        return trained or ImageCodec(images.pixels.shape[1:])
    if not images.classes:
        raise FlowzooError(f"{source}: the images have no classes. {HOW_TO_LABEL}.")
    if len(images.classes) > MOST_CLASSES:
        raise FlowzooError(f"{source}: the limit is {MOST_CLASSES:,} classes.")
    for name in images.classes:
        fraction = re.fullmatch(r"-?\d*\.\d+(e-?\d+)?", name) and _level(name) == name
        if fraction or name.strip() in ("", "nan", "None", "<NA>"):
            raise FlowzooError(f"{source}: a class is a whole number or a name, not '{name}'.")
    numbers = {level for level in map(_level, images.classes) if isinstance(level, int)}
    numbered = len(numbers) == len(images.classes)
    return ImageCodec(
        images.pixels.shape[1:], classes=sorted(numbers) if numbered else images.classes
    )


def image_rows(images: Images, codec: ImageCodec, settings: DataSettings, source: str) -> Rows:
    """`data.label` stands for the class of every image."""
    pixels = as_tensor(images.pixels, "images")
    rows = Rows(pixels, number=torch.arange(1, len(pixels) + 1))
    if not codec.given:
        return rows
    column, labels, classes = codec.given[0], images.labels, images.classes
    if settings.label is not None:
        labels, classes = np.zeros(len(pixels), np.int64), [settings.label]
    if labels is None or classes is None:
        raise FlowzooError(
            f"{source}: the model needs each image's class. {HOW_TO_LABEL}, or give them all one "
            "with data.label=VALUE."
        )
    known, values = [str(level) for level in column.levels], []
    places = matcher(known)
    for name in classes:
        if (place := match(places, name if column.labelled else _level(name))) is None:
            raise FlowzooError(f"{source}: {unknown('class', name, known)}")
        values.append(place if column.labelled else column.levels[place])
    rows.context = torch.tensor(values, dtype=torch.float32)[labels, None]
    return rows
