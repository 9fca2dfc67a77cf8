"""Trading an image's size for channels."""

import torch
from torch import Tensor

from flowzoo import FlowzooError, Layer, Shape


class Squeeze(Layer):
    """Each 2 × 2 block of pixels becomes one pixel of four times the channels.

    (C, H, W) becomes (4C, H/2, W/2), with log-determinant 0. A side of odd length stays as it is.
    The block's two diagonals become the two halves of the channels, so that a coupling on channels
    is a checkerboard on the image before.

    Dinh, Sohl-Dickstein and Bengio (2017), arXiv 1605.08803.

    Args:
        shape, context: the shape of a row, and how many values condition it.

    Example:
        >>> Squeeze((1, 28, 28)).output_shape
        (4, 14, 14)
    """

    sample_rows = 0

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__(shape, context)
        if len(shape) != 3:
            raise FlowzooError("This model takes images. For a table, use realnvp or another.")
        channels, height, width = shape
        down = 1 if height % 2 else 2
        across = 1 if width % 2 else 2
        corners = [(0, 0), (1, 1), (0, 1), (1, 0)]
        self.blocks = (channels, height // down, down, width // across, across)
        self.corners = [(i, j) for i, j in corners if i < down and j < across]
        self.output_shape = (channels * len(self.corners), height // down, width // across)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        blocks = x.reshape(len(x), *self.blocks)
        y = torch.cat([blocks[:, :, :, i, :, j] for i, j in self.corners], 1)
        return y, x.new_zeros(len(x))

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        blocks = y.new_empty(len(y), *self.blocks)
        for (i, j), part in zip(self.corners, y.chunk(len(self.corners), 1), strict=True):
            blocks[:, :, :, i, :, j] = part
        return blocks.view(len(y), *self.shape), y.new_zeros(len(y))
