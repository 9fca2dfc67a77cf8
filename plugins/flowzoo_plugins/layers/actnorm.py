"""The activation normalization of Glow."""

import torch
from torch import Tensor, nn

from flowzoo import Layer, Shape

LEAST_STD = 1e-6  # a channel that varies less counts as constant, and is not scaled


class ActNorm(Layer):
    """y = x · exp(s) + b for each channel or column. It starts by standardizing the data.

    Kingma and Dhariwal (2018), arXiv 1807.03039.

    Args:
        shape, context: the shape of a row, and how many values condition it.

    Example:
        >>> layer, x = ActNorm((1,)), torch.tensor([[10.0], [14.0]])
        >>> with torch.no_grad():
        ...     layer.initialize(x, None)
        ...     layer(x)[0].flatten()
        tensor([-1.,  1.])
    """

    sample_rows = 512

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, context)
        self.pixels = self.features // shape[0]
        self.spread = (-1,) + (1,) * (len(shape) - 1)  # broadcasts over the pixels
        self.log_scale = nn.Parameter(torch.zeros(shape[0]))
        self.bias = nn.Parameter(torch.zeros(shape[0]))

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        std, mean = torch.std_mean(x.transpose(0, 1).flatten(1), 1, correction=0)
        std = torch.where(std > LEAST_STD, std, 1)
        self.log_scale.copy_(-std.log())
        self.bias.copy_(-mean / std)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        y = self.bias.view(self.spread).addcmul(x, self.log_scale.exp().view(self.spread))
        return y, (self.pixels * self.log_scale.sum()).expand(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x = (y - self.bias.view(self.spread)) * (-self.log_scale).exp().view(self.spread)
        return x, (-self.pixels * self.log_scale.sum()).expand(len(y))
