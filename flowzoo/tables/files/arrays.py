"""Reading a .npy array as a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flowzoo.errors import FlowzooError
from flowzoo.tables.files.batches import Batch, Request
from flowzoo.tables.files.cells import LARGEST_EXACT, as_strings
from flowzoo.tables.files.marks import without_marks


class ArrayReader:
    def __init__(self, path: Path, missing: list[str] | None) -> None:
        try:
            array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise FlowzooError(
                "this is not a whole .npy file of numbers. Write it with numpy.save from a numeric "
                "array; pickled objects are never loaded."
            ) from error
        if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or 0 in array.shape[1:]:
            raise FlowzooError(
                f"a table is a numeric array of rows, or of rows × columns, but this one has shape "
                f"{array.shape} and type {array.dtype}."
            )
        self.path, self.missing = path, missing
        self.decimal: str | None = None
        self.carried: dict[int, str] = {}
        self.names: list[str] | None = None
        self.length, self.width = len(array), array.shape[1] if array.ndim == 2 else 1
        self.dtype = array.dtype.newbyteorder("=")
        self.long: set[int] = set()
        if array.dtype.kind in "iu" and np.iinfo(array.dtype).max > LARGEST_EXACT:
            low, high = array.min(0, initial=0), array.max(0, initial=0)
            self.long = set(
                np.flatnonzero((low < -LARGEST_EXACT) | (high > LARGEST_EXACT)).tolist()
            )

    def batches(self, request: Request) -> Iterator[Batch]:
        import pandas as pd

        for start in range(0, max(self.length, 1), request.rows):
            # Mapped anew each time, because pages stay in memory for as long as their mapping.
            rows = np.lib.format.open_memmap(self.path, mode="r")[start : start + request.rows]
            text = pd.DataFrame(np.array(rows, dtype=self.dtype), copy=False)
            values = text.astype(np.float32 if self.dtype == np.float32 else np.float64)
            for index in self.long.union(request.strings):
                values[index] = as_strings((values if self.dtype == bool else text)[index])
            values = without_marks(values, self.missing)
            yield Batch(values if request.values else text[[]], text if request.text else text[[]])
