"""The bundled models, recipes and studies."""

from pathlib import Path

from flowzoo import hookimpl


@hookimpl
def flowzoo_configs() -> Path:
    here = Path(__file__).parent
    # A wheel holds a copy of the repository's configs/ beside this file.
    return here / "yaml" if (here / "yaml").is_dir() else here.parents[1] / "configs"
