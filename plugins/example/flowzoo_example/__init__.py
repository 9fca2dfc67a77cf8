"""One of each thing that a plugin can add to flowzoo."""

from pathlib import Path

from flowzoo import hookimpl
from flowzoo_example.dataset import Banana
from flowzoo_example.layer import Leaky
from flowzoo_example.map import Wave
from flowzoo_example.prior import Laplace
from flowzoo_example.quadrature import Midpoint

HERE = Path(__file__).parent


@hookimpl
def flowzoo_layers() -> dict[str, type]:
    return {"leaky-scale": Leaky}


@hookimpl
def flowzoo_maps() -> dict[str, type]:
    return {"wave": Wave}


@hookimpl
def flowzoo_priors() -> dict[str, type]:
    return {"laplace": Laplace}


@hookimpl
def flowzoo_quadratures() -> dict[str, type]:
    return {"midpoint": Midpoint}


@hookimpl
def flowzoo_datasets() -> dict[str, type]:
    return {"banana": Banana}


@hookimpl
def flowzoo_configs() -> Path:
    return HERE / "configs"


@hookimpl
def flowzoo_weights() -> Path:
    return HERE / "zoo_weights.json"
