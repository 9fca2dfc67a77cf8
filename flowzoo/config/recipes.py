"""One checked config from a model's YAML, a recipe and overrides, each over the one before."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from flowzoo.config.models import architecture_of, is_yaml, read_model_yaml, sections, unrolled
from flowzoo.config.overrides import MODEL_KEYS, dotted, merged, override
from flowzoo.config.settings import (
    GROUPS,
    DataSettings,
    Facts,
    OptimSettings,
    RunConfig,
    WandbSettings,
    checked,
)
from flowzoo.config.summaries import AUTO, settled_summary
from flowzoo.config.yamlio import literal, read_yaml, resolve
from flowzoo.errors import FlowzooError, unknown
from flowzoo.registry import complete, entries, find, problems

EXAMPLE = "example"
IMAGE_MODEL, MIXED_MODEL, CONTINUOUS_MODEL, TARGET_MODEL = "nice", "any-order", "unf", "ensemble"
SCALINGS = ("standard", "robust")
FINE_TUNING_RATE = 0.2
FILE_KEYS = ("path", "val", "test", "root")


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


@dataclass(frozen=True)
class Plan:
    """What the user asked for. The config follows from this and from the data.

    Attributes:
        model: the name or the file of the model's YAML, if the user chose one.
        images: whether the data are images, which is known before they are read.
    """

    recipe: dict[str, Any]
    model: str | None
    overrides: dict[str, Any]
    images: bool

    @cached_property
    def config(self) -> RunConfig:
        """As far as it can be known before the data are read."""
        try:
            return self.for_data(Facts(self.images))
        except FlowzooError as error:
            if self.model is not None or self.images:
                raise
            for facts in Facts(self.images, discrete=True), Facts(self.images, one_target=True):
                with suppress(FlowzooError):  # the keys may be those of another default model
                    return self.for_data(facts)
            raise error

    def for_data(self, facts: Facts) -> RunConfig:
        name = self.model
        if name is None and "layers" not in self.recipe["model"]:
            name = self._default_model(facts)
        tree = _over_model(self.recipe, name, facts)
        if "layers" in self.recipe["model"] and "objective" in self.recipe.get("optim", {}):
            # A whole config, such as a run's, takes no further options from the model's YAML.
            tree["optim"]["objective"] = merged({}, self.recipe["optim"]["objective"])
        _apply(tree, self.overrides)
        tree = resolve(tree)
        tree["model"]["summary"] = settled_summary(tree["model"].get("summary"), facts)
        return _checked(tree)

    def _default_model(self, facts: Facts) -> str:
        """The model that suits the data, unless the user sets a knob that it lacks."""
        if facts.images:
            return IMAGE_MODEL
        names = (
            [MIXED_MODEL, CONTINUOUS_MODEL] if facts.discrete else [CONTINUOUS_MODEL, MIXED_MODEL]
        )
        names = [TARGET_MODEL, *names] if facts.one_target else [*names, TARGET_MODEL]
        keys = [re.split(r"[.\[]", key)[1] for key in self.overrides if key.startswith("model.")]
        knobs = {*self.recipe["model"], *keys} - {"summary"}
        if knobs & {"layers", "prior", "scaling"}:
            return CONTINUOUS_MODEL
        having = (name for name in names if knobs <= read_model_yaml(name, facts)["model"].keys())
        return next(having, names[0]) if knobs else names[0]


def compose(
    recipe: Mapping[str, Any],
    model: str | None,
    overrides: Mapping[str, Any],
    holds_images: Callable[[DataSettings], bool],
    trained: Callable[[str], dict[str, Any] | None] = lambda model: None,
) -> Plan:
    """A checked plan. `trained` gives the `model` section of a trained model, if it names one."""
    recipe, overrides = sections(recipe), dotted(overrides)
    named = [model, overrides.pop("model", None), overrides.pop("model.name", None)]
    model = next((str(name) for name in named if name is not None), None)
    own = recipe["model"].get("name", "layers" in recipe["model"] or model)
    if model is not None and model != own:
        recipe |= {"model": {}, "optim": {}}  # they were chosen for another model
    if model is not None and (section := trained(model)):
        model, recipe["model"] = None, literal(section)
    images = holds_images(data_settings(recipe, overrides))
    plan = Plan(recipe, model or recipe["model"].get("name"), overrides, images)
    assert plan.config  # making it checks it
    return plan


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


def _over_model(recipe: dict[str, Any], name: str | None, facts: Facts) -> dict[str, Any]:
    defaults = {
        "data": asdict(DataSettings()),
        "model": {"name": "custom", "prior": "normal", "scaling": "standard", "summary": AUTO},
        "optim": asdict(OptimSettings()),
        "trainer": {"max_epochs": "auto"},
    }
    own_layers = "layers" in recipe["model"]
    if own_layers:  # they were written for the context that the recipe gives them
        recipe = merged({"model": {"summary": None}}, recipe)
    if name is None or (own_layers and all(entry.name != name for entry in entries("model"))):
        return merged(defaults, recipe)
    tree = merged(defaults, read_model_yaml(name, facts))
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
        spelt = [unrolled(resolve(each)["model"]["layers"]) for each in (templated, tree)]
        if spelt[0] == spelt[1]:
            return templated
    return tree


def _data(section: Any) -> DataSettings:
    data = checked(DataSettings, section, "data")
    if data.dataset is not None and data.path is not None:
        raise FlowzooError("Set data.path or data.dataset, not both.")
    dataset = None if data.dataset is None else complete("dataset", data.dataset)
    paths = {key: getattr(data, key) for key in FILE_KEYS if getattr(data, key) is not None}
    whole: Any = {key: str(Path(path).expanduser().absolute()) for key, path in paths.items()}
    return replace(data, dataset=dataset, **whole)


def _checked(tree: dict[str, Any]) -> RunConfig:
    wandb = tree.setdefault("wandb", {})
    if isinstance(wandb, dict) and wandb.get("mode") in (False, "off", "false"):
        wandb["mode"] = "disabled"  # YAML reads `off` as False
    config = checked(RunConfig, tree, "config")
    optim = checked(OptimSettings, tree["optim"], "optim")
    complete("objective", optim.objective)
    for diagnostic in config.metrics:
        complete("diagnostic", diagnostic)
    if config.model["scaling"] not in SCALINGS:
        raise unknown("model.scaling", config.model["scaling"], SCALINGS)
    return replace(
        config,
        data=_data(tree["data"]),
        optim=optim,
        wandb=checked(WandbSettings, wandb, "wandb"),
        architecture=architecture_of(config.model),
    )
