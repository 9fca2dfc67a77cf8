"""Changing a config tree: merging another over it, and setting dotted keys."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from flowzoo.config.settings import COLUMN_LISTS, SECTIONS, TEXT
from flowzoo.config.yamlio import literal, parse_value, resolve
from flowzoo.errors import FlowzooError, unknown

MODEL_KEYS = ("name", "layers", "prior", "scaling", "summary", "weights")
"""What the core reads in `model`. Every other key is a knob that the YAML itself refers to."""

TEXT_LISTS = (*COLUMN_LISTS, "data.missing")


def merged(base: Any, top: Any, depth: int = 0) -> Any:
    """`top` over `base`. A component that changes its name keeps none of its old options."""
    if not (isinstance(base, dict) and isinstance(top, dict)):
        return deepcopy(top)
    if depth > 1 and top.get("name", base.get("name")) != base.get("name"):
        return deepcopy(top)
    return deepcopy(base) | {key: merged(base.get(key), top[key], depth + 1) for key in top}


def split_names(text: str) -> list[str]:
    """Names with commas between them. One that holds a comma stands in double quotes."""
    return [
        name.strip(" '") for name in next(csv.reader([text], skipinitialspace=True), []) if name
    ]


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE words from the command line."""
    overrides: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise FlowzooError(f"Expected KEY=VALUE, such as model.width=64, but got '{word}'.")
        if key == "data.missing" and text == "null":
            overrides[key] = None
        elif key in TEXT_LISTS:
            overrides[key] = split_names(
                text[1:-1] if text.startswith("[") and text.endswith("]") else text
            )
        elif key in TEXT:
            overrides[key] = None if text == "null" else text
        else:
            overrides[key] = parse_value(key, text)
    return overrides


def dotted(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Overrides from Python, where a whole section may be a mapping, as plain dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        if key in SECTIONS and isinstance(value, Mapping):
            flat |= {f"{key}.{name}": _plain(item) for name, item in value.items()}
        else:
            flat[key] = _plain(value)
    return flat


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def override(tree: dict[str, Any], key: str, value: Any) -> None:
    """Set one dotted key. What the value may be is checked later, with the whole config."""
    if key.startswith("data.kinds."):  # a column's name may hold dots and brackets
        *path, last = parts = key.split(".", 2)
    else:
        *path, last = parts = re.sub(r"\[(\d+)]", r".\1", key).split(".")
    if parts[0] not in SECTIONS:
        raise _unknown_section(tree, key)
    if parts[0] == "model" and path:
        _check_knob(tree, parts[1])
    node: Any = tree
    for depth, part in enumerate(path):
        place = _place(node, part, key)
        child = node.setdefault(part, {}) if isinstance(node, dict) else node[place]
        if depth and isinstance(child, str) and "${" not in child:
            child = node[place] = {"name": child}  # a component by its bare name
        if not isinstance(child, dict | list):
            raise FlowzooError(f"Cannot set {key}: {'.'.join(parts[: depth + 1])} is {child!r}.")
        node = child
    place = _place(node, last, key)
    if last == "name" and len(path) > 1 and path[1] != "kinds" and node.get("name") != value:
        node.clear()
    node[place] = literal(value) if key in TEXT or key in TEXT_LISTS else value


def _place(node: dict[str, Any] | list[Any], part: str, key: str) -> Any:
    if isinstance(node, dict):
        return part
    if not part.isdecimal() or int(part) >= len(node):
        raise FlowzooError(f"Cannot set {key}: '{part}' is not a place in a list of {len(node)}.")
    return int(part)


def _unknown_section(tree: dict[str, Any], key: str) -> FlowzooError:
    """Suggests a section for a key that was written without one."""
    for section in SECTIONS:
        if isinstance(tree.get(section), dict) and key in tree[section]:
            return FlowzooError(f"Unknown key '{key}'. Did you mean '{section}.{key}'?")
    return unknown("config section", key.partition(".")[0], SECTIONS)


def _holds(node: Any, text: str) -> bool:
    """Whether any value in the tree is this text."""
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return any(_holds(child, text) for child in children)
    return isinstance(node, str) and node == text


def _check_knob(tree: dict[str, Any], knob: str) -> None:
    model = tree["model"]
    if knob in MODEL_KEYS:
        return
    if knob not in model:
        raise unknown("key", f"model.{knob}", [f"model.{name}" for name in model])
    rest = tree | {"model": {key: model[key] for key in model if key != knob}}
    if _holds(rest, f"${{model.{knob}}}"):  # the usual reference, and far quicker than resolving
        return
    try:
        resolve(rest)
    except FlowzooError:  # so something refers to it
        return
    if model.get("weights"):
        raise FlowzooError(
            f"A trained model keeps its layers, so model.{knob} would change nothing."
        )
    raise FlowzooError(
        f"model.{knob} would change nothing, since this config's layers do not refer to it. "
        "Change model.layers instead."
    )
