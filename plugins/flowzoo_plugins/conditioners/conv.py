"""A convolutional conditioner, for couplings on images."""

from itertools import pairwise
from typing import Annotated

import torch
from torch import Tensor, nn

from flowzoo import Conditioner, Count, FlowzooError, Range, Shape
from flowzoo_plugins.conditioners.mlp import ACTIVATIONS, Activation


def check_images(inputs: Shape, outputs: Shape) -> None:
    """Raise unless a convolution can serve these shapes: images of one height and width.

    Args:
        inputs, outputs: the shapes of what the conditioner sees, and of what it transforms.
    """
    if len(inputs) != 3 or not inputs[0] or inputs[1:] != outputs[1:]:
        raise FlowzooError(
            "A convolutional conditioner needs images, and the mask 'checkerboard' or, with "
            "several channels, 'channels'."
        )


class Conv(Conditioner):
    """3 × 3 convolutions: `hidden_layers` of `width` channels, and an output from zero.

    The context adds a bias to each channel of the first.

    Args:
        inputs, outputs, params, context: the sizes of its input and output, as in `Conditioner`.
        width: channels in each hidden layer.
        hidden_layers: how many there are.
        activation: "relu", "elu" or "silu".
    """

    def __init__(
        self,
        inputs: Shape,
        outputs: Shape,
        params: int,
        context: int = 0,
        width: Count = 32,
        hidden_layers: Annotated[int, Range(1, 64)] = 2,
        activation: Activation = "relu",
    ) -> None:
        super().__init__(inputs, outputs, params, context)
        check_images(inputs, outputs)
        self.activation = ACTIVATIONS[activation]
        sizes = [inputs[0], *[width] * hidden_layers, outputs[0] * params]
        layers = [nn.Conv2d(before, after, 3, padding=1) for before, after in pairwise(sizes)]
        for weight in layers[-1].parameters():
            nn.init.zeros_(weight)
        self.first, self.rest = layers[0], nn.ModuleList(layers[1:])
        self.given = nn.Linear(context, width, bias=False) if context else None
        self.footprint = max(sizes) * inputs[1] * inputs[2]

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        h = self.first(x.contiguous(memory_format=torch.channels_last))
        if self.given is not None:
            h = h + self.given(context)[..., None, None]
        for layer in self.rest:
            h = layer(self.activation(h))
        return h.unflatten(1, (-1, self.params)).movedim(2, -1)
