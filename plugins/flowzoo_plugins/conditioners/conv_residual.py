"""The convolutional residual conditioner of RealNVP and Glow."""

from typing import Annotated

import torch
from torch import Tensor, nn

from flowzoo import Conditioner, Count, Range, Shape
from flowzoo_plugins.conditioners.conv import check_images

INPUT_LIMIT = 16.0


class ConvResidual(Conditioner):
    """A 3 × 3 convolution to `width` channels, `blocks` residual blocks, and an output from zero.

    A block is a 3 × 3 and a 1 × 1 convolution, each before a ReLU. The context adds a bias to each
    channel of the first layer. Inputs are clipped at ±16, so that an image far from the training
    data cannot overflow on its way through many layers.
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
        self.first = nn.Conv2d(inputs[0], width, 3, padding=1)
        self.given = nn.Linear(context, width, bias=False) if context else None
        self.inner = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(blocks))
        self.outer = nn.ModuleList(nn.Conv2d(width, width, 1, bias=False) for _ in range(blocks))
        self.last = nn.Conv2d(width, outputs[0] * params, 3, padding=1)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        self.footprint = max(self.footprint, width * inputs[1] * inputs[2])

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        # A copy by way of permute, since a single channel counts as contiguous in both layouts.
        x = x.clamp(-INPUT_LIMIT, INPUT_LIMIT).permute(0, 2, 3, 1)
        h = self.first(x.clone(memory_format=torch.contiguous_format).permute(0, 3, 1, 2))
        if self.given is not None:
            h += self.given(context)[..., None, None]
        h = h.relu_()
        for inner, outer in zip(self.inner, self.outer, strict=True):
            h = outer(inner(h).relu_()).add_(h).relu_()
        # Scaled so that a step of one size in every weight moves the output by about that size.
        out = self.last(h).contiguous() * 0.25
        return out.unflatten(1, (self.params, -1)).movedim(1, -1)
