"""The few linear mixtures of a wide context that vary most."""

import torch
from torch import Tensor, nn

LEAST_VARIANCE = 1e-6  # of the largest. Below it a component is rounding error
ROUNDS, SPARE = 8, 8  # of the randomized decomposition


class Leading(nn.Module):
    """The `count` leading principal components, or all values if there are no more.

    Each has variance one, less the share that is noise. A network would learn its rows by that.

    Args:
        inputs: how many values a row has.
        count: the most that it gives.
    """

    axes: Tensor

    def __init__(self, inputs: int, count: int) -> None:
        super().__init__()
        self.size = min(inputs, count)
        self.register_buffer("axes", torch.eye(inputs, self.size))

    def initialize(self, rows: Tensor) -> None:
        """`rows` are centred already."""
        if rows.shape[1] == self.size:
            return
        _, singular, axes = torch.svd_lowrank(rows, min(self.size + SPARE, *rows.shape), ROUNDS)
        variances = singular.square() / len(rows)
        scales = variances.rsqrt().where(variances > LEAST_VARIANCE * variances[0], 0)
        if len(variances) == self.size + SPARE:  # the last of the spare ones shows the noise
            scales = scales * (1 - variances[-1] / variances).nan_to_num()
        self.axes.zero_()[:, : len(scales)] = (axes * scales)[:, : self.size]

    def forward(self, rows: Tensor) -> Tensor:
        return rows @ self.axes
