"""The codec of 8-bit images."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import constraints

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import Codec, Noise, as_tensor
from flowzoo.flow.contracts import Shape
from flowzoo.flow.noise import keyed_noise
from flowzoo.images.pixels import channels_first, grey_levels, opaque
from flowzoo.tables.columns import Column
from flowzoo.tables.context import GivenColumns

CLASS = "class"


class ImageCodec(Codec):
    """8-bit pixels, with uniform noise of one grey level, divided by 256.

    With `classes`, numbers or names, the context is one given column, `class`.
    """

    medium = "image"
    support = constraints.integer_interval(0, 255)
    discrete = noisy = True

    def __init__(self, shape: Shape, context: int = 0, classes: Sequence[Any] = ()) -> None:
        given = [Column(CLASS, "category", True, levels=list(classes))] if classes else []
        super().__init__(shape, shape, GivenColumns(given, context))
        self.given = given

    def describe(self) -> dict[str, Any]:
        classes = {"classes": self.given[0].levels} if self.given else {}
        return {"type": "image", "shape": list(self.shape), "context": self.context, **classes}

    def check(self, data: Any) -> Tensor:
        given = as_tensor(data, "images")
        pixels = channels_first(given, self.shape)
        if self.shape[0] == 3 and pixels.shape[-3:] != self.shape:
            pixels = channels_first(given, (4, *self.shape[1:]))  # with transparency
        elif pixels.shape[-3:] == self.shape and pixels.dtype == torch.uint8:
            return pixels
        if pixels.shape[-3:] not in (
            self.shape,
            (self.shape[0] + (self.shape[0] == 3), *self.shape[1:]),
        ):
            raise FlowzooError(
                f"The model takes images of shape {self.shape} (channels, height, width), "
                f"but the data have shape {tuple(given.shape)}."
            )
        array = pixels.detach().cpu().nan_to_num(0, torch.inf, -torch.inf)
        array = array.float() if array.dtype == torch.bfloat16 else array
        levels = torch.from_numpy(opaque(grey_levels(array.numpy()))).to(pixels.device)
        # Still floats if any is a NaN, so that it stays one.
        gaps = pixels.isnan()[..., : self.shape[0], :, :]
        return levels.float().masked_fill(gaps, torch.nan) if gaps.any() else levels

    def encode(self, rows: Tensor, noise: Noise = None) -> tuple[Tensor, Tensor]:
        if noise is None:
            noise = keyed_noise(rows.nan_to_num(), self.shape)
        x = (rows.float() + noise) / 256
        return x, x.new_full((), -math.prod(self.shape) * math.log(256), dtype=torch.float64)

    def decode(self, x: Tensor) -> Tensor:
        if x.isnan().any():
            raise FlowzooError("The decoded image holds NaN, which uint8 pixels cannot show.")
        return (x * 256).floor().clamp(0, 255).to(torch.uint8)

    def outliers(self, flow: Any, data: Any, context: Any, explain: bool) -> Any:
        """An image is judged among those of all classes, so the context is not needed."""
        import pandas as pd

        from flowzoo.images.outliers import p_values

        return pd.DataFrame({"p_value": p_values(flow, self.check(data).reshape(-1, *self.shape))})

    def other_units(self, log_prob: float) -> dict[str, float]:
        """Bits for each value, and nats for pixels in [0, 1] and in [−1, 1]."""
        size = math.prod(self.shape)
        return {
            "bits_per_dim": -log_prob / (size * math.log(2)),
            "log_prob_0_1": log_prob + size * math.log(256),
            "log_prob_-1_1": log_prob + size * math.log(128),
        }

    def random_rows(self, count: int, spread: float) -> Tensor:
        return torch.randint(256, (count, *self.shape), dtype=torch.uint8)
