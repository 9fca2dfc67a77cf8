"""Loading the installed plugins and looking up what they provide."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from flowzoo.errors import FlowzooError, unknown
from flowzoo.registry.hooks import CONFIG_FOLDERS, Hooks

ONLY_ONE = "Rename or uninstall one, or leave it out of FLOWZOO_PLUGINS."
UNPACKAGED = "0"  # the version of what `register` adds

_preferred = ContextVar[frozenset[tuple[str, str, str]]]("preferred", default=frozenset())


@dataclass(frozen=True)
class Entry:
    """A component's class or a config's path, with the package that provides it."""

    kind: str
    name: str
    value: Any
    package: str
    version: str


class Registry:
    def __init__(self) -> None:
        self.entries: dict[str, dict[str, list[Entry]]] = {}
        self.problems: list[str] = []
        self.registered: list[tuple[object, str]] = []

    def add(self, plugin: object, package: str, version: str) -> None:
        # A manager for each plugin, since in a shared one a faulty plugin stops the others.
        manager = pluggy.PluginManager("flowzoo")
        manager.add_hookspecs(Hooks)
        manager.register(plugin)
        manager.check_pending()
        found = []
        if not (hooks := manager.get_hookcallers(plugin)):
            raise FlowzooError("The plugin has no hook. Mark each with @flowzoo.hookimpl.")
        for hook in hooks:
            kind = re.sub("ies$", "y", hook.name.removeprefix("flowzoo_")).removesuffix("s")
            for result in hook():
                if kind == "weight":
                    found.append(("manifest", str(result), Path(result)))
                elif kind == "config":
                    if not Path(result).is_dir():
                        raise FlowzooError(f"flowzoo_configs gives {result}, which is no folder.")
                    for config, folder in CONFIG_FOLDERS.items():
                        found += [(config, p.stem, p) for p in Path(result, folder).glob("*.yaml")]
                else:
                    for name, value in result.items():
                        if not (isinstance(name, str) and callable(value)):
                            raise TypeError(f"{hook.name} must give classes by their names")
                        found.append((kind, name, value))
        for kind, name, value in found:
            entry = Entry(kind, name, value, package, version)
            named = self.entries.setdefault(kind, {})
            replaced = (package, UNPACKAGED)
            others = [e for e in named.get(name, []) if (e.package, e.version) != replaced]
            named[name] = [*others, entry]


@cache
def _registry() -> Registry:
    registry = Registry()
    wanted = os.environ.get("FLOWZOO_PLUGINS")
    allowed = {_normalized(name) for name in (wanted or "").replace(",", " ").split()}
    unmatched = set(allowed)
    for point in entry_points(group="flowzoo"):
        assert point.dist is not None
        about = point.dist.metadata
        names = {_normalized(about["Name"]), _normalized(point.name)}
        unmatched -= names
        if wanted is not None and about["Name"] != "flowzoo" and not names & allowed:
            continue
        try:
            registry.add(point.load(), about["Name"], about["Version"])
        except (Exception, SystemExit) as error:
            registry.problems.append(
                f"The plugin '{point.name}' of {about['Name']} did not load: {error!r}."
            )
    for name in sorted(unmatched):
        registry.problems.append(f"FLOWZOO_PLUGINS names '{name}', which is not installed.")
    return registry


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def register(plugin: object, package: str = "__main__") -> None:
    """Add a plugin that has no entry point, such as a class in a notebook, to this process.

    It replaces what was registered before under the same package and name.

    Args:
        plugin: an object or a module with hooks, each marked with `flowzoo.hookimpl`.
        package: the name under which listings, errors and model files credit its components.
    """
    _registry().add(plugin, package, UNPACKAGED)
    _registry().registered.append((plugin, package))


def registered() -> list[tuple[object, str]]:
    """The arguments of each call of `register`, for another process to repeat."""
    return list(_registry().registered)


def problems() -> list[str]:
    """One message for each plugin that failed to load."""
    return list(_registry().problems)


def entries(kind: str) -> list[Entry]:
    """Everything of one kind, sorted by name."""
    named = _registry().entries.get(kind, {})
    return [entry for name in sorted(named) for entry in named[name]]


@contextmanager
def preferring(components: Iterable[tuple[str, str, str]]) -> Iterator[None]:
    """Inside this block, each (kind, name, package) settles a name that several packages have."""
    token = _preferred.set(frozenset(components))
    try:
        yield
    finally:
        _preferred.reset(token)


def find(kind: str, name: object) -> Entry:
    named = _registry().entries.get(kind, {})
    if not isinstance(name, str) or name not in named:
        raise FlowzooError(" ".join([str(unknown(kind, name, named)), *problems()]))
    for entry in named[name]:
        if (kind, name, entry.package) in _preferred.get():
            return entry
    if len(named[name]) > 1:
        packages = " and ".join(entry.package for entry in named[name])
        raise FlowzooError(f"The {kind} '{name}' is provided by both {packages}. {ONLY_ONE}")
    return named[name][0]
