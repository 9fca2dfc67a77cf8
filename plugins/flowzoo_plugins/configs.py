"""The bundled models, recipes, studies and pretrained weights."""

from pathlib import Path

from flowzoo import hookimpl


def _root() -> Path:
    """The repository's root, or the copy of its data that a wheel holds beside this file."""
    here = Path(__file__).parent
    return here / "bundled" if (here / "bundled").is_dir() else here.parents[1]


@hookimpl
def flowzoo_configs() -> Path:
    return _root() / "configs"


@hookimpl
def flowzoo_weights() -> Path:
    return _root() / "zoo_weights.json"
