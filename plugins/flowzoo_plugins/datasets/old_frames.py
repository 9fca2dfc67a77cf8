"""Reading a DataFrame that Python 2 pickled, whose classes today's pandas no longer has."""

import pickle
from typing import Any, BinaryIO

import numpy as np

PLAIN = {
    "numpy": ("ndarray", "dtype"),
    "numpy.core.multiarray": ("_reconstruct",),
    "__builtin__": ("slice", "object"),
    "copy_reg": ("_reconstructor",),
}


class _Recorded:
    """Stands for any class or function of pandas, and keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("pandas."):
            return _Recorded
        if name not in PLAIN.get(module, ()):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a DataFrame.")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def read_columns(file: BinaryIO) -> dict[str, np.ndarray]:
    """The columns by their names, in order.

    Args:
        file: what `DataFrame.to_pickle` wrote.
    """
    # Python 2 stored an array's bytes as text, which only Latin-1 gives back whole.
    state = _Unpickler(file, encoding="latin-1").load().state
    axes, blocks, names_by_block, *_ = (state["_data"] if isinstance(state, dict) else state).state
    columns: dict[str, np.ndarray] = {}
    for names, block in zip(names_by_block, blocks, strict=True):
        columns |= dict(zip(_labels(names), block, strict=True))
    return {name: columns[name] for name in _labels(axes[0])}


def _labels(index: _Recorded) -> list[str]:
    return list(index.arguments[1]["data"])
