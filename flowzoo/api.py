"""`fit`, `build` and `load`."""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowzoo.errors import FlowzooError
from flowzoo.flow.assembly import assemble
from flowzoo.flow.codecs import Codec, ImageCodec, TableCodec, plain_columns
from flowzoo.flow.flow import Flow
from flowzoo.flow.modelfile import model_path, read_model

if TYPE_CHECKING:
    from flowzoo.config.settings import RunConfig

PathLike = str | os.PathLike[str]


def fit(
    data: Any,
    model: PathLike | None = None,
    *,
    val: Any = None,
    given: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    weight: str | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Flow:
    """Train a flow, and return it in eval mode with the weights of its best validation.

    Args:
        data: a DataFrame, array or tensor; the path of a data file, a folder of images or a YAML
            recipe; or the name of a recipe or a data set.
        model: its name, or a trained model to go on from. The default is the recipe's, else `unf`
            for tables and `nice` for images.
        val: validation data or their path. The default is a tenth of `data`.
        given: columns to condition on.
        drop: columns to leave out.
        weight: the column that holds each row's weight.
        seed: of the split, the weights and the batches. The default is the recipe's, else 0.
        out: the run folder. Without it nothing is written.
        resume: go on with the run in `out`, if it holds one.
        overrides: config keys and their values, such as `{"model.width": 64}`.
        progress: whether to show the columns' kinds and a progress bar on standard error.
    """
    from flowzoo.training.run import Run

    if not (model is None or _is_path(model)):
        raise FlowzooError(
            "model is a name or a path. To fine-tune a flow, save it and give its path."
        )
    if not isinstance(overrides or {}, Mapping) or not isinstance(weight, str | None):
        raise FlowzooError("overrides is a mapping of keys to values, and weight a column's name.")
    changes = {"seed": seed, "data.weight": weight}
    for key, names in {"data.given": given, "data.drop": drop}.items():
        changes[key] = [names] if isinstance(names, str) else [*map(str, names)] or None  # type: ignore[assignment]
    if _is_path(val):
        changes["data.val"], val = val, None
    changes = dict(overrides or {}) | {k: v for k, v in changes.items() if v is not None}
    config = configure(data, None if model is None else os.fspath(model), changes)
    folder, data = None if out is None else Path(out), None if _is_path(data) else data
    return Run(config, folder, data, val, resume=resume, progress=progress).train()


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def configure(data: Any, model: str | None, overrides: Mapping[str, Any]) -> "RunConfig":
    """The checked config for a source's name or path, or for data in memory."""
    from flowzoo.config.recipes import compose, recipe_for
    from flowzoo.data.sources import are_images

    if _is_path(data):
        return compose(recipe_for(data), model, overrides, are_images)
    return compose({}, model, overrides, partial(are_images, data=data))


def build(model: str, shape: int | Sequence[int], context: int = 0, **knobs: Any) -> Flow:
    """An untrained flow in eval mode, with weights from torch's global generator.

    Args:
        model: its name, or the path of a model's YAML file.
        shape: the number of columns, or an image's (channels, height, width).
        context: how many values condition each row.
        knobs: keys of the config's `model` section, such as `width=64`.
    """
    from flowzoo.config.recipes import compose
    from flowzoo.config.settings import Facts

    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    whole = all(hasattr(size, "__index__") for size in (*sizes, context))
    if len(sizes) not in (1, 3) or not whole or min(sizes) < 1 or context < 0:
        raise FlowzooError(
            "The shape is a number of columns or (channels, height, width), and the context a "
            f"number of values, not {shape} and {context}."
        )
    sizes, images = tuple(map(int, sizes)), len(sizes) == 3
    config = compose({}, model, {"model": knobs}, lambda _: images)
    config = config.for_data(Facts(images, math.prod(sizes), context=context))
    codec: Codec
    if images:
        codec = ImageCodec(sizes, int(context))
    else:
        codec = TableCodec(plain_columns(sizes[0]), int(context))
        codec.scaling = config.model["scaling"]
    return assemble(config.architecture, codec)


def load(model: PathLike) -> Flow:
    """The flow in a model file or a run folder, on the CPU and in eval mode."""
    return read_model(model_path(model))
