"""A model's YAML: the base that it builds on, its cases, and its repeated layers."""

from pathlib import Path
from typing import Any

from flowzoo.config.overrides import merged
from flowzoo.config.settings import GROUPS, SECTIONS, Facts, When, checked
from flowzoo.config.yamlio import read_yaml
from flowzoo.errors import FlowzooError, unknown
from flowzoo.flow.assembly import MAX_LAYERS, check_architecture
from flowzoo.registry import find


def is_yaml(name: str | Path) -> bool:
    return Path(name).suffix.lower() in (".yaml", ".yml")


def sections(recipe: Any) -> dict[str, Any]:
    """A recipe with every section there, as keys and values."""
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


def read_model_yaml(name: str, facts: Facts) -> dict[str, Any]:
    """What a model, given by its name or its file, sets for such data."""
    files = [read_yaml(Path(name) if is_yaml(name) else find("model", name).value)]
    if base := files[0].pop("base", None):
        slots = dict(base) if isinstance(base, dict) else {"name": base}
        files.insert(0, _filled(read_yaml(find("base", slots.pop("name", None)).value), slots))
    tree: dict[str, Any] = {}
    cases: list[dict[str, Any]] = []
    for file in files:
        own = file.pop("cases", [])
        if not isinstance(own, list) or not all(isinstance(case, dict) for case in own):
            raise FlowzooError(f"In the model {name}, 'cases' must be a list, each with a 'when'.")
        tree, cases = merged(tree, sections(file)), cases + own
    for case in cases:
        if checked(When, case.pop("when", None), "when").holds(facts):
            tree = merged(tree, sections(case))
    return tree


def _filled(node: Any, slots: dict[str, Any]) -> Any:
    """A base with each `{slot: NAME}` replaced by what the model gives under that name."""
    if isinstance(node, list):
        return [_filled(item, slots) for item in node]
    if not isinstance(node, dict):
        return node
    if list(node) != ["slot"]:
        return {key: _filled(value, slots) for key, value in node.items()}
    if node["slot"] not in slots:
        raise FlowzooError(f"The model's base needs '{node['slot']}'.")
    return slots[node["slot"]]


def architecture_of(model: dict[str, Any]) -> dict[str, Any]:
    """Of a resolved `model` section."""
    return check_architecture({**model, "layers": unrolled(model.get("layers"))})


def unrolled(layers: Any) -> list[Any]:
    """Spell out each `{repeat: N, layers: [...]}`. Every second round negates each `flip`."""
    if not isinstance(layers, list):
        raise FlowzooError(f"model.layers must be a list of layers, not {layers!r}.")
    flat = []
    for item in layers:
        if not (isinstance(item, dict) and "repeat" in item):
            holds_layers = isinstance(item, dict) and isinstance(item.get("layers"), list)
            flat.append(item | {"layers": unrolled(item["layers"])} if holds_layers else item)
            continue
        rounds, inner = item["repeat"], unrolled(item.get("layers"))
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
        if _count(flat) > MAX_LAYERS:
            raise FlowzooError(f"A flow can have at most {MAX_LAYERS} layers.")
    return flat


def _count(layers: list[Any]) -> int:
    """With the layers inside them."""
    inner = (item.get("layers") for item in layers if isinstance(item, dict))
    return len(layers) + sum(_count(part) for part in inner if isinstance(part, list))
