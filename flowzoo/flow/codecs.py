"""Codecs: between the user's rows or pixels and the continuous values that layers take."""

import math
import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.contracts import Shape
from flowzoo.flow.noise import keyed_noise
from flowzoo.flow.precision import KeepsPrecision

Scaling = Literal["standard", "robust"]


def is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever holds a DataFrame has imported it
    return pandas is not None and isinstance(data, pandas.DataFrame)


def as_tensor(data: Any, what: str) -> Tensor:
    """A tensor as it is, and anything else through NumPy, which keeps float64."""
    if isinstance(data, Tensor):
        return data
    try:
        array = data.to_numpy(np.float64, na_value=np.nan) if is_frame(data) else np.asarray(data)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        dtype = array.dtype if array.dtype in (np.uint8, np.float32) else np.float64
        return torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    except (TypeError, ValueError) as error:
        raise FlowzooError(f"Cannot read the {what} as real numbers: {error}.") from error


def default_names(count: int) -> list[str]:
    return [f"x{i}" for i in range(count)]


def names_of(frame: Any) -> list[str]:
    """A DataFrame's column names. pandas' own 0, 1, ... count as none, and become x0, x1, ..."""
    labels = list(frame.columns)
    return default_names(len(labels)) if labels == list(range(len(labels))) else [*map(str, labels)]


def select_columns(frame: Any, wanted: list[str], source: str = "The data") -> Any:
    """The wanted columns of a DataFrame, by name; by position if either side has no names."""
    labels = names_of(frame)
    places = {label: i for i, label in enumerate(labels)}
    missing = [name for name in wanted if name not in places]
    if not missing:
        for name in wanted if len(places) < len(labels) else ():
            if labels.count(name) > 1:
                raise FlowzooError(f"{source}: two columns are named '{name}'. Rename one.")
        return frame.iloc[:, [places[name] for name in wanted]]
    disjoint = len(missing) == len(wanted) == len(labels)
    if disjoint and default_names(len(labels)) in (labels, wanted):
        return frame
    raise FlowzooError(
        f"{source}: there is no column '{missing[0]}'. The model needs {_listed(wanted)}, "
        f"and the data have {_listed(labels)}."
    )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f", ... ({len(names)} in all)" if len(names) > 12 else "")


class Scaler(KeepsPrecision):
    """(x − center) / scale for each column, in float64."""

    center: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(features, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(features, dtype=torch.float64))

    def initialize(self, rows: Tensor, scaling: Scaling) -> None:
        for i, column in enumerate(rows.T):
            column = column.double()
            center, scale = column.mean(), column.std()
            if scaling == "robust":
                center = column.median()
                distance = (column - center).abs()
                if distance.any():
                    scale = 1.4826 * distance[distance > 0].median()  # a normal's is its σ
            self.center[i], self.scale[i] = center, scale if scale > 0 else 1.0

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.center) / self.scale


class Codec(KeepsPrecision):
    """What tables and images share. `rows` are always in the user's units.

    Attributes:
        shape: of one row.
        context: how many values condition a row.
        discrete: whether rows get noise, which makes a log-probability a lower bound.
    """

    discrete = False

    def __init__(self, shape: Shape, context: int) -> None:
        super().__init__()
        self.shape, self.context = shape, context
        self.context_scaler = Scaler(context)

    def describe(self) -> dict[str, Any]:
        """The JSON from which `restore_codec` makes this codec again."""
        raise NotImplementedError

    def check(self, data: Any) -> Tensor:
        """Whatever the user passed as a tensor (..., *shape), or an error that says why not."""
        raise NotImplementedError

    def initialize(self, rows: Tensor, context: Tensor | None) -> None:
        if context is not None:
            self.context_scaler.initialize(context, "standard")

    def encode(self, rows: Tensor, noise: Tensor | float | None = None) -> tuple[Tensor, Tensor]:
        """Continuous values, and what to add to their log-density to get that of the rows.

        Without `noise`, in (0, 1), a discrete codec derives it from the rows.
        """
        raise NotImplementedError

    def decode(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class TableCodec(Codec):
    """Named continuous columns, centred and scaled by mean and σ, or by medians."""

    def __init__(
        self, columns: Sequence[str], context: int = 0, scaling: Scaling = "standard"
    ) -> None:
        super().__init__((len(columns),), context)
        self.columns, self.scaling = list(columns), scaling
        self.scaler = Scaler(len(columns))

    def describe(self) -> dict[str, Any]:
        columns = [{"name": name, "kind": "continuous"} for name in self.columns]
        return {"type": "table", "columns": columns, "context": self.context}

    def check(self, data: Any) -> Tensor:
        if is_frame(data):
            data = select_columns(data, self.columns)
        rows = as_tensor(data, "rows")
        if rows.ndim <= 1 and (self.shape == (1,) or rows.numel() == 0):
            rows = rows.reshape(*rows.shape, *self.shape)
        if rows.shape[-1:] != self.shape:
            raise FlowzooError(
                f"The model takes rows of {self.shape[0]} values, "
                f"but the data have shape {tuple(rows.shape)}."
            )
        return rows

    def initialize(self, rows: Tensor, context: Tensor | None) -> None:
        super().initialize(rows, context)
        self.scaler.initialize(rows, self.scaling)

    def encode(self, rows: Tensor, noise: Tensor | float | None = None) -> tuple[Tensor, Tensor]:
        return self.scaler(rows), -self.scaler.scale.log().sum()

    def decode(self, x: Tensor) -> Tensor:
        return x * self.scaler.scale + self.scaler.center


class ImageCodec(Codec):
    """8-bit pixels, with uniform noise of one grey level, divided by 256."""

    discrete = True

    def describe(self) -> dict[str, Any]:
        return {"type": "image", "shape": list(self.shape), "context": self.context}

    def check(self, data: Any) -> Tensor:
        pixels = as_tensor(data, "images")
        if self.shape[0] == 1 and pixels.shape[-3:] != self.shape and pixels.ndim >= 2:
            pixels = pixels.unsqueeze(-3)
        if pixels.shape[-3:] != self.shape:
            raise FlowzooError(
                f"The model takes images of shape {self.shape} (channels, height, width), "
                f"but the data have shape {tuple(np.shape(data))}."
            )
        if pixels.dtype == torch.uint8:
            return pixels
        levels = pixels.detach() * 255
        nearest = levels.round().clamp(0, 255)
        if not pixels.is_floating_point() or ((levels - nearest).abs() > 1e-3).any():
            raise FlowzooError(
                "An image model takes uint8 pixels, or the floats in [0, 1] that ToTensor gives "
                "(multiples of 1/255). Do not normalize or add noise; the model does both."
            )
        return nearest  # still floats, so that a NaN stays one

    def encode(self, rows: Tensor, noise: Tensor | float | None = None) -> tuple[Tensor, Tensor]:
        if noise is None:
            noise = keyed_noise(rows.nan_to_num())
        x = (rows.float() + noise) / 256
        return x, x.new_full((), -math.prod(self.shape) * math.log(256), dtype=torch.float64)

    def decode(self, x: Tensor) -> Tensor:
        if x.isnan().any():
            raise FlowzooError("The decoded image holds NaN, which uint8 pixels cannot show.")
        return (x * 256).floor().clamp(0, 255).to(torch.uint8)


def restore_codec(description: dict[str, Any]) -> Codec:
    if description["type"] == "image":
        return ImageCodec(tuple(description["shape"]), description["context"])
    return TableCodec([column["name"] for column in description["columns"]], description["context"])
