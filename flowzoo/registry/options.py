"""Checking a config's values against the annotations of a constructor."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from flowzoo.errors import FlowzooError, unknown


@dataclass(frozen=True)
class Range:
    """In `Annotated[int, Range(1, 8)]`: the limits of an option.

    Args:
        low, high: the lowest and the highest value allowed.
    """

    low: float
    high: float = math.inf


@dataclass(frozen=True)
class Component:
    """In `Annotated[Callable[..., Map], Component("map")]`: an option that names a component.

    The constructor receives that component's class with its options filled in, or a list of them
    if the annotation is a list.

    Args:
        kind: of that component, such as "layer", "map" or "quadrature".
    """

    kind: str


Count = Annotated[int, Range(1, 1 << 20)]
Positive = Annotated[float, Range(1e-30)]
Fraction = Annotated[float, Range(0, 0.9999)]

_QUOTING = " In YAML, put text such as no or 2020 in quotes."
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    NoneType: "null",
}


@cache
def parameters(constructor: Callable[..., Any], skip: int) -> dict[str, inspect.Parameter]:
    """The named parameters of `constructor` after the first `skip`."""
    found = list(inspect.signature(constructor, eval_str=True).parameters.values())[skip:]
    return {p.name: p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def check_options(
    wanted: Mapping[str, inspect.Parameter], given: Mapping[str, Any], owner: str
) -> dict[str, Any]:
    """`given` with every default filled in. `owner` names the section or component in errors."""
    for name in given:
        if name not in wanted:
            raise unknown(f"{owner} option", name, wanted)
    options = {}
    for name, parameter in wanted.items():
        value = given.get(name, parameter.default)
        if value is parameter.empty:
            raise FlowzooError(f"The {owner} option '{name}' is missing, and has no default.")
        if name in given and not _conforms(value, parameter.annotation):
            hint = _QUOTING if _takes_text(parameter.annotation) else ""
            raise FlowzooError(
                f"The {owner} option '{name}' must be {_describe(parameter.annotation)}, "
                f"not {value!r}.{hint}"
            )
        options[name] = value
    return options


def _takes_text(hint: Any) -> bool:
    return hint is str or any(map(_takes_text, get_args(hint)))


def _conforms(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        ranges = [mark for mark in parts[1:] if isinstance(mark, Range)]
        return _conforms(value, parts[0]) and all(r.low <= value <= r.high for r in ranges)
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is list:
        return isinstance(value, list) and all(_conforms(item, parts[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(key, parts[0]) for key in value)
    if hint is float:
        return type(value) in (int, float) and math.isfinite(value)
    if origin is Callable:
        return not isinstance(value, list)
    return type(value) is hint if hint in _WORDS else True


def _describe(hint: Any) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        limits = [
            f" from {r.low} to {r.high}" if r.high < math.inf else f" of at least {r.low}"
            for r in parts[1:]
            if isinstance(r, Range)
        ]
        return _describe(parts[0]) + "".join(limits)
    if origin in (Union, UnionType):
        return " or ".join(_describe(part) for part in parts)
    if origin is Literal:
        return " or ".join(repr(part) for part in parts)
    if origin is list:
        return f"a list with each item {_describe(parts[0])}"
    if origin is dict:
        return f"keys and values, with each key {_describe(parts[0])}"
    return "a name or a spec" if origin is Callable else _WORDS.get(hint, str(hint))
