"""A plugin-based model zoo of normalizing flows.

Public names are imported when first used, so that `import flowzoo` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "api": ["build", "calibrate", "fit", "fit_density", "load"],
    "data.dataset": ["Dataset", "Splits"],
    "downloads": ["download"],
    "errors": ["FlowzooError"],
    "flow.autoregressive": ["Autoregressive"],
    "flow.bending": ["choose_bend"],
    "flow.box": ["Box"],
    "flow.chain": ["Chain", "MakeLayers"],
    "flow.contracts": [
        *("ALL", "Conditioner", "Layer", "Map", "MaskedConditioner"),
        *("Prior", "Shape", "Summary"),
    ],
    "flow.coupling": ["Coupling"],
    "flow.flow": ["Flow"],
    "flow.precision": ["KeepsPrecision"],
    "flow.quadrature": ["Integrand", "Pieces", "Quadrature"],
    "flow.coarse": ["coarse"],
    "flow.roots": ["find_root", "with_gradients"],
    "registry": ["Component", "Count", "Fraction", "Positive", "Range", "hookimpl", "register"],
    "tables.codecs.exact": ["Answer", "ColumnLayer"],
    "tables.codecs.table": ["UNLIKELY"],
    "tables.codecs.variables": ["Limits", "Stretch", "Variables"],
    "training.contracts": ["Diagnostic", "Encoded", "Objective", "Step"],
    "training.datamodules": ["ImageDataModule", "TableDataModule"],
    "training.module": ["FlowModule"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

if TYPE_CHECKING:
    from flowzoo.api import build, calibrate, fit, fit_density, load
    from flowzoo.data.dataset import Dataset, Splits
    from flowzoo.downloads import download
    from flowzoo.errors import FlowzooError
    from flowzoo.flow.autoregressive import Autoregressive
    from flowzoo.flow.bending import choose_bend
    from flowzoo.flow.box import Box
    from flowzoo.flow.chain import Chain, MakeLayers
    from flowzoo.flow.coarse import coarse
    from flowzoo.flow.contracts import (
        ALL,
        Conditioner,
        Layer,
        Map,
        MaskedConditioner,
        Prior,
        Shape,
        Summary,
    )
    from flowzoo.flow.coupling import Coupling
    from flowzoo.flow.flow import Flow
    from flowzoo.flow.precision import KeepsPrecision
    from flowzoo.flow.quadrature import Integrand, Pieces, Quadrature
    from flowzoo.flow.roots import find_root, with_gradients
    from flowzoo.registry import Component, Count, Fraction, Positive, Range, hookimpl, register
    from flowzoo.tables.codecs.exact import Answer, ColumnLayer
    from flowzoo.tables.codecs.table import UNLIKELY
    from flowzoo.tables.codecs.variables import Limits, Stretch, Variables
    from flowzoo.training.contracts import Diagnostic, Encoded, Objective, Step
    from flowzoo.training.datamodules import ImageDataModule, TableDataModule
    from flowzoo.training.module import FlowModule
else:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> Any:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'flowzoo' has no attribute '{name}'")
        return getattr(import_module(f"flowzoo.{_HOME_OF[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
