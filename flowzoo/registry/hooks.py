"""The hooks that a plugin may implement. Its entry point goes in the group `flowzoo`."""

from pathlib import Path
from typing import Protocol

import pluggy

hookspec = pluggy.HookspecMarker("flowzoo")
hookimpl = pluggy.HookimplMarker("flowzoo")

# For each kind of component, how many leading arguments of its constructor come from flowzoo.
# The arguments after those are its options, which come from a config.
KINDS = {
    "layer": 2,
    "map": 1,
    "conditioner": 4,
    "prior": 2,
    "summary": 2,
    "quadrature": 1,
    "dataset": 0,
    "objective": 2,
    "diagnostic": 1,
}
CONFIG_FOLDERS = {"model": "models", "base": "bases", "recipe": "recipes", "study": "studies"}


class Hooks(Protocol):
    @hookspec
    def flowzoo_layers(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Layer`, by name."""

    @hookspec
    def flowzoo_maps(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Map`, by name."""

    @hookspec
    def flowzoo_conditioners(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Conditioner`, by name."""

    @hookspec
    def flowzoo_priors(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Prior`, by name."""

    @hookspec
    def flowzoo_summaries(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Summary`, by name."""

    @hookspec
    def flowzoo_quadratures(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Quadrature`, by name."""

    @hookspec
    def flowzoo_datasets(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Dataset`, by name."""

    @hookspec
    def flowzoo_objectives(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Objective`, by name."""

    @hookspec
    def flowzoo_diagnostics(self) -> dict[str, type]:
        """Subclasses of `flowzoo.Diagnostic`, by name."""

    @hookspec
    def flowzoo_configs(self) -> Path:
        """A folder with YAML files in `models/`, `bases/`, `recipes/` and `studies/`."""

    @hookspec
    def flowzoo_weights(self) -> Path:
        """A `zoo_weights.json`, as `flowzoo zoo publish` writes it."""
