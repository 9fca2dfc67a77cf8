"""`fit`, `fit_density`, `build`, `load` and `calibrate`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from flowzoo import media
from flowzoo.errors import FlowzooError
from flowzoo.flow.assembly import assemble
from flowzoo.flow.codec import Codec
from flowzoo.flow.flow import Flow
from flowzoo.flow.saving import copy_model
from flowzoo.zoo.catalog import calibration_beside, is_zoo_name, locate, locate_trained

if TYPE_CHECKING:
    from flowzoo.config.recipes import Plan
    from flowzoo.config.settings import RunConfig
    from flowzoo.inference.box import Bounds
    from flowzoo.inference.density import DensityFit

PathLike = str | os.PathLike[str]
Name = str | int

# The flow that proposes the moves of `fit_density`'s sampler. It must have a normal prior.
GUIDE_MODEL, GUIDE_SIZE = "unf", {"model.depth": 2, "model.width": 64}


def fit(
    data: Any,
    model: PathLike | None = None,
    *,
    val: Any = None,
    given: Name | Sequence[Name] = (),
    target: Name | Sequence[Name] = (),
    drop: Name | Sequence[Name] = (),
    weight: Name | None = None,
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
        model: its name, or a trained model to go on from. The default is the recipe's, else
            `any-order` for mixed tables, `unf` for continuous ones and `nice` for images.
        val: validation data or their path. The default is a tenth of `data`.
        given: columns to condition on.
        target: the only columns to model, given all the others.
        drop: columns to leave out.
        weight: the column that holds each row's weight.
        seed: of the split, the weights and the batches. The default is the recipe's, else 0.
        out: the run folder. Without it nothing is written.
        resume: go on with the run in `out`, if it holds one.
        overrides: config keys and their values, such as `{"model.width": 64}`.
        progress: whether to show the columns' kinds and a progress bar on standard error.
    """
    from flowzoo.runs.run import Run

    if not (model is None or _is_path(model)):
        raise FlowzooError(
            "model is a name or a path. To fine-tune a flow, save it and give its path."
        )
    if not isinstance(overrides or {}, Mapping) or not isinstance(weight, str | int | None):
        raise FlowzooError("overrides is a mapping of keys to values, and weight a column's name.")
    changes: dict[str, Any] = {"seed": seed, "data.weight": None if weight is None else str(weight)}
    for key, names in {"data.given": given, "data.target": target, "data.drop": drop}.items():
        changes[key] = [*map(str, [names] if isinstance(names, str | int) else names)] or None
    if _is_path(val):
        changes["data.val"], val = val, None
    changes = dict(overrides or {}) | {k: v for k, v in changes.items() if v is not None}
    plan = configure(data, None if model is None else os.fspath(model), changes)
    folder, data = None if out is None else Path(out), None if _is_path(data) else data
    return Run(plan, folder, data, val, resume=resume, progress=progress).train().flow


def fit_density(
    log_density: Callable[[Any], Any],
    features: int,
    model: str = "unf",
    *,
    bounds: "Bounds | None" = None,
    start: Any = None,
    numpy: bool | None = None,
    particles: int | None = None,
    repeats: int = 4,
    steps: int = 500,
    draws: int = 20_000,
    seed: int = 0,
    dtype: torch.dtype = torch.float32,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> "DensityFit":
    """Estimate the normalizer of a log-density, sample it, and fit a flow to the samples.

    Args:
        log_density: from a tensor or a NumPy array (rows, features) to (rows,). It may give −∞.
        features: the number of dimensions.
        model: of the flow that is returned: its name, or the path of a model's YAML file.
        bounds: a (low, high) for each dimension, with None for an open end.
        start: a row, or several, from which to look for modes too.
        numpy: whether `log_density` gets arrays. By default it does if it fails on a tensor.
        particles: of each repeat. The default is 32 for each dimension, and at least 1024.
        repeats: how many independent runs of the sampler the error comes from.
        steps: of training that flow, each on `data.batch_size` samples, 256 by default.
        draws: how many weighted draws log Z comes from, and how many samples are returned.
        seed: of everything that is random.
        dtype: of the flow, and of the tensors that `log_density` gets.
        overrides: config keys of that flow and their values, such as `{"model.width": 64}`.
        progress: whether to show the progress and the result on standard error.
    """
    from flowzoo.inference.box import Box
    from flowzoo.inference.calling import Density
    from flowzoo.inference.density import Sampler, sample_and_fit
    from flowzoo.inference.fitting import Fitter, codec_within
    from flowzoo.inference.guide import Guide
    from flowzoo.runs.caller import borrowed_process

    def guide() -> Guide:
        flow, config = _built(GUIDE_MODEL, features, 0, GUIDE_SIZE)
        return Guide(flow, config.optim)

    features, steps = _count("features", features, 1), _count("steps", steps, 1)
    repeats = _count("repeats", repeats, 2)
    particles = None if particles is None else _count("particles", particles, 16)
    sampler = Sampler(guide, start, particles, repeats, _count("draws", draws, repeats))
    box = Box(bounds, features)
    with borrowed_process():
        torch.manual_seed(seed)
        flow, config = _assembled(model, codec_within(box), overrides or {})
        fitter = Fitter(flow.to(dtype), config, steps)
        density = Density(log_density, box, dtype, fitter.device, numpy)
        return sample_and_fit(density, sampler, fitter, progress)


def _count(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise FlowzooError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _trained(model: str) -> dict[str, Any] | None:
    """The `model` section that goes on training a trained model, if `model` is one."""
    if (path := locate_trained(model)) is None:
        return None
    return {**(media.read_model(path).architecture or {}), "weights": str(path.absolute())}


def configure(data: Any, model: str | None, overrides: Mapping[str, Any]) -> "Plan":
    """The checked plan for a source's name or path, or for data in memory."""
    from flowzoo.config.recipes import compose, recipe_for

    recipe, rows = (recipe_for(data), None) if _is_path(data) else ({}, data)
    return compose(
        recipe, model, overrides, lambda s: media.medium_name(s, rows) == media.IMAGE, _trained
    )


def build(model: str, shape: int | Sequence[int], context: int = 0, **knobs: Any) -> Flow:
    """An untrained flow in eval mode, with weights from torch's global generator.

    Args:
        model: its name, or the path of a model's YAML file.
        shape: the number of columns, or an image's (channels, height, width).
        context: how many values condition each row.
        knobs: keys of the config's `model` section, such as `width=64`.
    """
    return _built(model, shape, context, {"model": knobs})[0]


def _built(
    model: str, shape: int | Sequence[int], context: int, overrides: Mapping[str, Any]
) -> tuple[Flow, "RunConfig"]:
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    whole = all(hasattr(size, "__index__") for size in (*sizes, context))
    if len(sizes) not in (1, 3) or not whole or min(sizes) < 1 or context < 0:
        raise FlowzooError(
            "The shape is a number of columns or (channels, height, width), and the context a "
            f"number of values, not {shape} and {context}."
        )
    return _assembled(model, media.plain_codec(tuple(map(int, sizes)), int(context)), overrides)


def _assembled(model: str, codec: Codec, overrides: Mapping[str, Any]) -> tuple[Flow, "RunConfig"]:
    from flowzoo.config.recipes import compose
    from flowzoo.config.settings import Facts

    facts = replace(Facts.of(codec), discrete=False)
    config = compose({}, model, overrides, lambda _: facts.images, _trained).for_data(facts)
    return assemble(
        config.architecture, media.medium(codec.medium).codec_for(codec, config)
    ), config


def load(model: PathLike) -> Flow:
    """A zoo model by its name, or the flow in a run folder, a model file or at a URL.

    It is on the CPU and in eval mode.

    Args:
        model: that name, path or URL.
    """
    flow = media.read_model(path := locate(model))
    if flow.calibration is None and is_zoo_name(model):
        flow.calibration = calibration_beside(path)
    return flow


def calibrate(
    model: PathLike | Flow, data: Any, context: Any = None, *, out: PathLike | None = None
) -> Flow:
    """The model with what `outliers` needs, for one that lacks it or for another population.

    Args:
        model: as for `load`, or a flow, which is changed in place.
        data: usual rows or images that it was not trained on, or their path.
        context: one for each row, if the model takes one that is not among the data's columns.
        out: a new model file to write it to.
    """
    from flowzoo.config.settings import DataSettings
    from flowzoo.report.calibrating import calibration, check_new

    if out is not None:
        check_new(Path(out))
    flow = model if isinstance(model, Flow) else load(model)
    rows = media.read_for(flow.codec, Path(data) if _is_path(data) else data, DataSettings())
    if rows.context is None and (context := flow.codec.context_coder.check(context)) is not None:
        if context.shape[:-1] != (len(rows),):
            raise FlowzooError(f"The {len(rows)} rows need one context each.")
        rows = replace(rows, context=context)
    flow.calibration = calibration(flow, rows)
    if out is None:
        return flow
    if isinstance(model, Flow):
        flow.save(out)
    else:
        copy_model(locate(model), Path(out), flow.calibration)
    return flow
