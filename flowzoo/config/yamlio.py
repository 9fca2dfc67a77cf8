"""YAML text to plain trees and back, and `${...}` interpolation, all through OmegaConf."""

import re
from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from flowzoo.config.interpolation import confined
from flowzoo.errors import FlowzooError

MAX_BYTES = 1 << 20
_FAULTS = (yaml.YAMLError, OmegaConfBaseException, RecursionError)
# YAML 1.1 reads 010 as 8, and 1:30 as 90.
_NO_DECIMAL = re.compile(r"[-+]?(0[0-9_]+|[0-9][0-9_]*(:[0-9]+)+(\.[0-9_]*)?)")

CONDITION_KEYS = {"if", "is", "then", "else"}


def _by_name(value: Any) -> Any:
    """`value` with each component, however it is spelt, as its name."""
    if isinstance(value, Mapping):
        return value.get("name", value)
    return [*map(_by_name, value)] if isinstance(value, list | ListConfig) else value


RESOLVERS: dict[str, Any] = {
    "flowzoo.differ": lambda a, b: _by_name(a) != _by_name(b),
    "flowzoo.count": lambda items, item: _by_name(items).count(item),
    "flowzoo.divide": lambda a, b: a / b,
}
for _name, _resolver in RESOLVERS.items():
    OmegaConf.register_resolver(_name, _resolver, replace=True)


def _cause(error: BaseException) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return str(error).partition("\n")[0]


def _as_meant(text: str) -> str:
    """`text` with quotes round what only looks like a number, if its aliases stay within bounds."""
    sizes: dict[yaml.Node, int] = {}
    pieces = list(text)

    def size(node: yaml.Node) -> int:
        if node in sizes:
            return sizes[node]
        if isinstance(node, yaml.ScalarNode):
            sizes[node] = len(node.value)
            if not node.style and _NO_DECIMAL.fullmatch(node.value):
                end = node.end_mark.index
                pieces[end - len(node.value)] = f"'{node.value[0]}"
                pieces[end - 1] += "'"
        else:
            pairs = node.value if isinstance(node, yaml.MappingNode) else [node.value]
            sizes[node] = 1 + sum(size(child) for pair in pairs for child in pair)
        return sizes[node]

    root = yaml.compose(text, yaml.SafeLoader)
    if root and size(root) > MAX_BYTES:
        raise yaml.YAMLError("its aliases expand it past 1 MiB")
    return "".join(pieces)


@lru_cache(64)
def _parsed(text: str) -> Any:
    return OmegaConf.to_container(OmegaConf.create(_as_meant(text)))


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file, with its interpolations still as text."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FlowzooError(f"{path} is larger than 1 MiB, which no config is.")
        text = path.read_text(encoding="utf-8-sig")
        tree = deepcopy(_parsed(text))
    except OSError as error:
        raise FlowzooError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise FlowzooError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (*_FAULTS, AssertionError) as error:
        odd_spaces = "\t" in text or "\xa0" in text
        hint = " Use plain spaces, not tabs or non-breaking ones." if odd_spaces else ""
        hint += " Remove the lines with ```." if "```" in text else ""
        raise FlowzooError(f"{path} is not a valid YAML config: {_cause(error)}.{hint}") from error
    if not isinstance(tree, dict) or not tree:
        raise FlowzooError(f"{path} must hold keys and values, such as 'model: unf'.")
    return {str(key): value for key, value in tree.items()}


def parse_value(key: str, text: str) -> Any:
    try:
        return OmegaConf.to_container(OmegaConf.from_dotlist([f"v={_as_meant(text)}"]))["v"]  # type: ignore[index,call-overload]
    except _FAULTS as error:
        raise FlowzooError(f"Cannot read the value of {key}={text}: {_cause(error)}.") from error


def resolve(tree: dict[str, Any]) -> dict[str, Any]:
    """The tree with its interpolations, and then its conditions, replaced by their values."""
    try:
        with confined(tree, RESOLVERS) as guarded:
            return _decided(OmegaConf.to_container(OmegaConf.create(guarded), resolve=True))
    except _FAULTS as error:
        where = getattr(error, "full_key", None) or "the config"
        raise FlowzooError(f"Cannot resolve {where}: {_cause(error)}.") from error


def _is_condition(node: Any) -> bool:
    return isinstance(node, dict) and {"if", "then"} <= node.keys()


def _decided(node: Any) -> Any:
    """Each `{if: A, is: B, then: C, else: D}` as C or D. In a list, no `else` means no item."""
    if _is_condition(node):
        if extra := node.keys() - CONDITION_KEYS:
            raise FlowzooError(f"A condition has the keys if, is, then and else, not {extra}.")
        holds = _by_name(_decided(node["if"])) == _by_name(node.get("is", True))
        return _decided(node["then"] if holds else node.get("else"))
    if isinstance(node, dict):
        return {key: _decided(value) for key, value in node.items()}
    if isinstance(node, list):
        pairs = zip(node, map(_decided, node), strict=True)
        return [value for item, value in pairs if not (value is None and _is_condition(item))]
    return node


def literal(value: Any) -> Any:
    """`value` with every `${` escaped, so that resolving gives it back unchanged."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def to_yaml(tree: dict[str, Any]) -> str:
    return OmegaConf.to_yaml(OmegaConf.create(literal(tree)))
