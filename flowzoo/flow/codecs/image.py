"""The codec of 8-bit images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.codecs.base import Codec, Noise, as_tensor
from flowzoo.flow.codecs.columns import Column
from flowzoo.flow.codecs.noise import keyed_noise
from flowzoo.flow.contracts import Shape

CLASS = "class"


class ImageCodec(Codec):
    """8-bit pixels, with uniform noise of one grey level, divided by 256.

    With `classes`, numbers or names, the context is one given column, `class`.
    """

    discrete = noisy = True

    def __init__(self, shape: Shape, context: int = 0, classes: Sequence[Any] = ()) -> None:
        given = [Column(CLASS, "category", True, levels=list(classes))] if classes else []
        super().__init__(shape, shape, given, context)

    def describe(self) -> dict[str, Any]:
        classes = {"classes": self.given[0].levels} if self.given else {}
        return {"type": "image", "shape": list(self.shape), "context": self.context, **classes}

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

    def encode(self, rows: Tensor, noise: Noise = None) -> tuple[Tensor, Tensor]:
        if noise is None:
            noise = keyed_noise(rows.nan_to_num(), self.shape)
        x = (rows.float() + noise) / 256
        return x, x.new_full((), -math.prod(self.shape) * math.log(256), dtype=torch.float64)

    def decode(self, x: Tensor) -> Tensor:
        if x.isnan().any():
            raise FlowzooError("The decoded image holds NaN, which uint8 pixels cannot show.")
        return (x * 256).floor().clamp(0, 255).to(torch.uint8)
