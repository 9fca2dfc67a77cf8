"""A series' dominant frequency, which a small network finds only roughly by itself."""

import torch
from torch import Tensor, nn

PADDING, LEAST_POWER, LEAST_SCALE, LEAST_EXPONENT = 4, 1e-12, 1e-9, -40.0
SHARPNESS = 4  # the power of the spectrum that weights its frequencies


class Pitch(nn.Module):
    """For each of a step's values: where its spectrum peaks, how widely, and how high.

    Args:
        values: how many numbers each time step has.
    """

    center: Tensor
    scale: Tensor

    def __init__(self, values: int) -> None:
        super().__init__()
        self.size = 3 * values
        self.register_buffer("center", torch.zeros(self.size))
        self.register_buffer("scale", torch.ones(self.size))

    def initialize(self, series: Tensor) -> None:
        peaks = torch.cat([_peaks(part) for part in series.split(1024)])
        self.center.copy_(peaks.mean(0))
        self.scale.copy_(peaks.std(0, correction=0).clamp(min=LEAST_SCALE))

    def forward(self, series: Tensor) -> Tensor:
        """(rows, size), from (rows, steps, values)."""
        return (_peaks(series) - self.center) / self.scale


def _peaks(series: Tensor) -> Tensor:
    spectrum = torch.fft.rfft(series.mT, PADDING * series.shape[1], norm="ortho")
    log_power = (spectrum.real.square() + spectrum.imag.square() + LEAST_POWER).log()
    height = log_power.amax(2, keepdim=True)
    shares = (SHARPNESS * (log_power - height)).clamp(min=LEAST_EXPONENT).softmax(2)
    places = torch.arange(shares.shape[2], device=series.device)
    place = (shares * places).sum(2, keepdim=True)
    width = (shares * (places - place).square()).sum(2, keepdim=True).log1p()
    return torch.cat([place, width, height], 2).flatten(1)
