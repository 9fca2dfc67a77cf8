"""One checked config from a model's YAML, a recipe and overrides, each over the one before."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from flowzoo.config.overrides import MODEL_KEYS, dotted, merged, override
from flowzoo.config.settings import (
    SECTIONS,
    DataSettings,
    Facts,
    OptimSettings,
    RunConfig,
    WandbSettings,
    When,
    checked,
)
from flowzoo.config.yamlio import literal, read_yaml, resolve
from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.assembly import MAX_LAYERS, check_architecture
from flowzoo.flow.modelfile import model_path, read_model
from flowzoo.registry import complete, entries, find, problems

EXAMPLE = "example"
DEFAULT_MODELS = {False: "unf", True: "nice"}  # by whether the data are images
GROUPS = ("data", "model", "optim", "trainer", "wandb")
FINE_TUNING_RATE = 0.2
FILE_KEYS = ("path", "val", "test", "root")


def is_yaml(name: str | Path) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


def recipe_for(source: str | Path) -> dict[str, Any]:
    """The recipe that a recipe's name, a data set's name, a YAML file or a data file stands for."""
    path, name = Path(source).expanduser(), str(source)
    recipes, datasets = ([entry.name for entry in entries(kind)] for kind in ("recipe", "dataset"))
    if isinstance(source, str) and not path.is_file():
        if name in recipes:
            return read_yaml(find("recipe", name).value)
        if name in datasets and not path.exists():
            return {"data": {"dataset": name}}
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise FlowzooError(f"There is no file {source}. Check the path.")
        error = unknown("recipe, data set or file", name, recipes + datasets)
        raise FlowzooError(" ".join([str(error), *problems()]))
    if not is_yaml(path):
        return {"data": {"path": literal(str(path))}}
    return anchored(read_yaml(path), path.parent)


def anchored(recipe: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The recipe with those of its paths that lie beside its file made to point there."""
    model = recipe.get("model")
    name = model.get("name") if isinstance(model, dict) else model
    if isinstance(name, str) and is_yaml(name) and (folder / name).is_file():
        recipe["model"] = (model if isinstance(model, dict) else {}) | {"name": str(folder / name)}
    data = recipe.get("data")
    for key in FILE_KEYS if isinstance(data, dict) else ():
        if isinstance(data, dict) and isinstance(data.get(key), str):
            beside = folder / data[key]
            data[key] = literal(str(beside)) if beside.exists() else data[key]
    return recipe


def compose(
    recipe: Mapping[str, Any],
    model: str | None,
    overrides: Mapping[str, Any],
    holds_images: Callable[[DataSettings], bool],
) -> RunConfig:
    recipe, overrides = _sections(recipe), dotted(overrides)
    named = [model, overrides.pop("model", None), overrides.pop("model.name", None)]
    model = next((str(name) for name in named if name is not None), None)
    own = recipe["model"].get("name", "layers" in recipe["model"] or model)
    if model is not None and model != own:
        recipe |= {"model": {}, "optim": {}}  # they were chosen for another model
    if model is not None and (trained := _trained(model)):
        model, recipe["model"] = None, trained
    facts = Facts(holds_images(data_settings(recipe, overrides)))
    name = model or recipe["model"].get("name")
    if name is None and "layers" not in recipe["model"]:
        name = DEFAULT_MODELS[facts.images]
    return _config(recipe, name, overrides, facts)


def _trained(model: str) -> dict[str, Any] | None:
    """The `model` section that goes on training a run folder or a model file, if `model` is one."""
    if is_yaml(model) or any(entry.name == model for entry in entries("model")):
        return None
    if not (Path(model).expanduser().exists() or Path(model).suffix or len(Path(model).parts) > 1):
        return None
    path = model_path(model).absolute()
    return literal({**(read_model(path).architecture or {}), "weights": str(path)})


def _config(
    recipe: dict[str, Any], name: str | None, overrides: dict[str, Any], facts: Facts
) -> RunConfig:
    tree = _over_model(recipe, name, facts)
    _apply(tree, overrides)
    config = _checked(resolve(tree))
    config.for_data = partial(_config, recipe, name, overrides)
    return config


def data_settings(recipe: Mapping[str, Any], overrides: Mapping[str, Any]) -> DataSettings:
    """The `data` section alone, which decides what the model's YAML contributes."""
    tree = {"data": merged({}, recipe.get("data") or {}), "seed": recipe.get("seed", 0)}
    _apply(tree, {key: value for key, value in overrides.items() if key.startswith("data.")})
    return _data(resolve(tree)["data"])


def _apply(tree: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    for key, value in overrides.items():
        if key in GROUPS:
            raise FlowzooError(f"'{key}' holds keys and values. Set one of them: {key}.KEY=VALUE.")
        for source, other in (("path", "dataset"), ("dataset", "path")):
            if key == f"data.{source}" and value is not None:
                tree["data"][other] = None
        override(tree, key, value)


def _sections(recipe: Mapping[str, Any]) -> dict[str, Any]:
    tree = {key: value for key, value in recipe.items() if value is not None}
    if isinstance(tree.get("model"), str):
        tree["model"] = {"name": tree["model"]}
    for key in tree:
        if key not in SECTIONS:
            raise unknown("config section", key, SECTIONS)
    for key in GROUPS:
        if not isinstance(tree.setdefault(key, {}), dict):
            raise FlowzooError(f"'{key}' must hold keys and values, not {tree[key]!r}.")
    return tree


def _over_model(recipe: dict[str, Any], name: str | None, facts: Facts) -> dict[str, Any]:
    defaults = {
        "data": asdict(DataSettings()),
        "model": {"name": "custom", "prior": "normal", "scaling": "standard"},
        "optim": asdict(OptimSettings()),
        "trainer": {"max_epochs": "auto"},
    }
    own_layers = "layers" in recipe["model"]
    if name is None or (own_layers and all(entry.name != name for entry in entries("model"))):
        return merged(defaults, recipe)
    base = read_yaml(Path(name) if is_yaml(name) else find("model", name).value)
    cases = base.pop("cases", [])
    tree = merged(defaults, _sections(base))
    if not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
        raise FlowzooError(f"In the model {name}, 'cases' must be a list, each with a 'when'.")
    for case in cases:
        if checked(When, case.pop("when", None), "when").holds(facts):
            tree = merged(tree, _sections(case))
    if recipe["model"].get("weights"):
        tree["optim"] |= {key: tree["optim"][key] * FINE_TUNING_RATE for key in ("lr", "muon_lr")}
    template = tree["model"].get("layers")
    for key in () if own_layers else recipe["model"]:
        if key not in (*tree["model"], *MODEL_KEYS):
            raise unknown("key", f"model.{key}", [f"model.{knob}" for knob in tree["model"]])
    tree = merged(tree, recipe)
    tree["model"]["name"] = Path(name).stem if is_yaml(name) else name
    if own_layers:
        # A run's config.yaml spells its layers out. While they are still what the model's YAML
        # gives, go back to that, so that the knobs keep working.
        templated = merged(tree, {"model": {"layers": template}})
        if resolve(templated)["model"] == resolve(tree)["model"]:
            return templated
    return tree


def _data(section: Any) -> DataSettings:
    data = checked(DataSettings, section, "data")
    if data.dataset is not None and data.path is not None:
        raise FlowzooError("Set data.path or data.dataset, not both.")
    if data.dataset is not None:
        data.dataset = complete("dataset", data.dataset)
    for key in FILE_KEYS:
        if (path := getattr(data, key)) is not None:
            setattr(data, key, str(Path(path).expanduser().absolute()))
    return data


def _checked(tree: dict[str, Any]) -> RunConfig:
    wandb = tree.setdefault("wandb", {})
    if isinstance(wandb, dict) and wandb.get("mode") in (False, "off", "false"):
        wandb["mode"] = "disabled"  # YAML reads `off` as False
    config = checked(RunConfig, tree, "config")
    config.data = _data(tree["data"])
    config.optim = checked(OptimSettings, tree["optim"], "optim")
    config.wandb = checked(WandbSettings, wandb, "wandb")
    model = config.model
    if model["scaling"] not in ("standard", "robust"):
        raise unknown("model.scaling", model["scaling"], ["standard", "robust"])
    layers = _unrolled(model.get("layers"))
    config.architecture = check_architecture({**model, "layers": layers})
    return config


def _unrolled(layers: Any) -> list[Any]:
    """Spell out each `{repeat: N, layers: [...]}`. Every second round negates each `flip`."""
    if not isinstance(layers, list):
        raise FlowzooError(f"model.layers must be a list of layers, not {layers!r}.")
    flat = []
    for item in layers:
        if not (isinstance(item, dict) and "repeat" in item):
            holds_layers = isinstance(item, dict) and isinstance(item.get("layers"), list)
            flat.append(item | {"layers": _unrolled(item["layers"])} if holds_layers else item)
            continue
        rounds, inner = item["repeat"], _unrolled(item.get("layers"))
        if set(item) != {"repeat", "layers"}:
            raise FlowzooError(f"A repeat has the keys 'repeat' and 'layers', not {list(item)}.")
        if type(rounds) is not int or not 0 <= rounds * max(len(inner), 1) <= MAX_LAYERS:
            raise FlowzooError(
                f"A depth must be a whole number that gives 0 to {MAX_LAYERS} layers, "
                f"not {rounds!r}."
            )
        flipped = [
            layer | {"flip": not layer["flip"]}
            if isinstance(layer, dict) and "flip" in layer
            else layer
            for layer in inner
        ]
        for round_ in range(rounds):
            flat += flipped if round_ % 2 else inner
    return flat
