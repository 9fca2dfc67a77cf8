"""The convolutional residual conditioner of RealNVP and Glow."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn

from flowzoo import Conditioner, Count, Range, Shape
from flowzoo_plugins.conditioners.conv import check_images

INPUT_LIMIT = 16.0
PICTURES, PICTURE_SIDE = 6, 7
PICTURE_GAIN, OUTPUT_GAIN = 4, 0.25


class ConvResidual(Conditioner):
    """A 3 × 3 convolution to `width` channels, `blocks` residual blocks, and an output from zero.

    A block is a 3 × 3 and a 1 × 1 convolution, each before a ReLU. The context gives a few coarse
    pictures, as more input channels: a convolution cannot tell where it is, and a class is mostly
    a matter of what goes where. Inputs are clipped at ±16, so that an image far from the training
    data cannot overflow on its way through many layers.

    Args:
        inputs, outputs, params, context: the sizes of its input and output, as in `Conditioner`.
        width: hidden channels.
        blocks: the number of residual blocks.
    """

    def __init__(
        self,
        inputs: Shape,
        outputs: Shape,
        params: int,
        context: int = 0,
        width: Count = 32,
        blocks: Annotated[int, Range(0, 64)] = 1,
    ) -> None:
        super().__init__(inputs, outputs, params, context)
        check_images(inputs, outputs)
        self.pictures = (PICTURES, *(min(side, PICTURE_SIDE) for side in inputs[1:]))
        self.given = nn.Linear(context, math.prod(self.pictures), bias=False) if context else None
        channels = inputs[0] + PICTURES if context else inputs[0]
        self.first = nn.Conv2d(channels, width, 3, padding=1)
        self.inner = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(blocks))
        self.outer = nn.ModuleList(nn.Conv2d(width, width, 1, bias=False) for _ in range(blocks))
        self.last = nn.Conv2d(width, outputs[0] * params, 3, padding=1)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        self.footprint = max(self.footprint, width * inputs[1] * inputs[2])

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        x = x.clamp(-INPUT_LIMIT, INPUT_LIMIT)
        if self.given is not None:
            pictures = (PICTURE_GAIN * self.given(context)).unflatten(1, self.pictures).to(x.dtype)
            x = torch.cat([x, nn.functional.interpolate(pictures, x.shape[2:])], 1)
        # Channels last, by way of permute, since a single channel is contiguous in both layouts.
        x = x.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format).permute(0, 3, 1, 2)
        h = self.first(x).relu_()
        for inner, outer in zip(self.inner, self.outer, strict=True):
            h = outer(inner(h).relu_()).add_(h).relu_()
        # Scaled so that a step of one size in every weight moves the output by about that size.
        out = self.last(h).contiguous() * OUTPUT_GAIN
        return out.unflatten(1, (self.params, -1)).movedim(1, -1)
