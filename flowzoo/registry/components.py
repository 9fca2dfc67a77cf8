"""From a component's name and options, as a config writes them, to its constructor."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from flowzoo.errors import FlowzooError
from flowzoo.registry.discovery import find
from flowzoo.registry.hooks import KINDS
from flowzoo.registry.options import Component, check_options, parameters

Spec = dict[str, Any]
"""`{"name": ..., option: value, ...}`, in plain JSON types."""

MAX_NESTING = 16


def options_of(kind: str, constructor: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return parameters(constructor, KINDS[kind])


def _parts(kind: str, name: str) -> dict[str, str]:
    """The options of a component that name other components, with their kinds."""
    return {
        option: mark.kind
        for option, parameter in options_of(kind, find(kind, name).value).items()
        for mark in getattr(parameter.annotation, "__metadata__", ())
        if isinstance(mark, Component)
    }


def _each(function: Callable[[Any], Any], specs: Any) -> Any:
    return [function(spec) for spec in specs] if isinstance(specs, list) else function(specs)


def complete(kind: str, spec: object, nesting: int = 0) -> Spec:
    """Check a name or a spec, and spell out every default, in its parts too."""
    if nesting > MAX_NESTING:
        raise FlowzooError(f"Components are nested more than {MAX_NESTING} deep.")
    given = dict(spec) if isinstance(spec, dict) else {"name": spec}
    if "name" not in given:
        raise FlowzooError(f"The {kind} {spec} needs a 'name'.")
    entry = find(kind, given.pop("name"))
    options = check_options(options_of(kind, entry.value), given, f"'{entry.name}' {kind}")
    for option, part in _parts(kind, entry.name).items():
        options[option] = _each(partial(complete, part, nesting=nesting + 1), options[option])
    return {"name": entry.name, **options}


def factory(kind: str, spec: Spec) -> Callable[..., Any]:
    """The constructor of a completed spec, which still takes its kind's leading arguments."""
    options = {key: value for key, value in spec.items() if key != "name"}
    for option, part in _parts(kind, spec["name"]).items():
        options[option] = _each(partial(factory, part), options[option])
    return partial(find(kind, spec["name"]).value, **options)


def names_in(kind: str, spec: Spec) -> Iterator[tuple[str, str]]:
    """The kind and name of a completed spec, and of each of its parts."""
    yield kind, spec["name"]
    for option, part in _parts(kind, spec["name"]).items():
        for inner in spec[option] if isinstance(spec[option], list) else [spec[option]]:
            yield from names_in(part, inner)
