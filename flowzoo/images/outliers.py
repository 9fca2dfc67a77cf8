"""How odd an image is: how far its statistics lie from those of the training images.

A flow gives plain images a high likelihood whatever they show, so a low one says little. Here a
statistic is odd on either side, and so is a combination, such as a likelihood that is too low for
an image so smooth.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from flowzoo.data.dataset import Rows
from flowzoo.flow.flow import Flow
from flowzoo.flow.oddness import Calibration, calibration_of, evaluating, latent_of, stored

LATENT_PARTS, PATCHES_IN_A_ROW, GREY_BINS, COARSENINGS = 4, 4, 8, (1, 2, 4)
MOST_HELD = 2000
LEAST_SPREAD, LEAST_RIDGE = 1e-3, 1e-3
SOFT_SPREADS = 2  # beyond so many standard deviations, a statistic counts by its logarithm


class Usual(NamedTuple):
    """A Gaussian over the statistics, with its tails drawn in."""

    center: Tensor
    spread: Tensor
    whitening: Tensor

    @classmethod
    def of(cls, statistics: Tensor) -> "Usual":
        count, size = statistics.shape
        center, spread = statistics.mean(0), statistics.std(0).clamp(min=LEAST_SPREAD)
        identity = torch.eye(size, dtype=torch.float64)
        standard = cls(center, spread, identity).whitened(statistics)
        covariance = standard.T @ standard / count + identity * (LEAST_RIDGE + (size / count) ** 2)
        return cls(center, spread, torch.linalg.cholesky(covariance).inverse().tril().T)

    def whitened(self, statistics: Tensor) -> Tensor:
        standard = (statistics - self.center) / self.spread
        return SOFT_SPREADS * (standard / SOFT_SPREADS).asinh() @ self.whitening

    def oddness(self, statistics: Tensor) -> Tensor:
        total = self.whitened(statistics).square().sum(1).log1p()
        return total.where(total.isfinite(), torch.inf)


def _of_pixels(pixels: Tensor) -> list[Tensor]:
    """Colour, layout, the shares of grey levels, and roughness at several scales."""
    (height, width), whole = pixels.shape[2:], (1, 2, 3)
    grid = min(PATCHES_IN_A_ROW, height), min(PATCHES_IN_A_ROW, width)
    patches = adaptive_avg_pool2d(pixels.mean(1), grid)
    bins = (pixels * (GREY_BINS / 256)).floor()
    masks = [pixels == 0, pixels == 255, *(bins == k for k in range(GREY_BINS))]
    found = [*pixels.mean((2, 3)).T, *patches.flatten(1).T]
    found += [mask.float().mean(whole).sqrt() for mask in masks]
    found.append((pixels - pixels.mean(whole, keepdim=True)).abs().mean(whole))
    for factor in COARSENINGS:
        coarse = adaptive_avg_pool2d(pixels, (max(1, height // factor), max(1, width // factor)))
        steps = [coarse.diff(dim=axis).abs() for axis in (2, 3) if coarse.shape[axis] > 1]
        found += [step.mean(whole).log1p() for step in steps]
        found += [step.log1p().mean(whole) for step in steps if factor == 1]  # about its bits
    return found


def _statistics(flow: Flow, pixels: Tensor, context: Tensor | None) -> Tensor:
    """(images, statistics) on the CPU. One encoded `context` serves all images."""
    parts = []
    for part in pixels.split(flow.chunk_rows):
        part = part.to(flow.device)
        given = None if context is None else context.to(flow.dtype).expand(len(part), -1)
        z, log_prior, log_prob = latent_of(flow, flow.codec.encode(part)[0], given)
        found = [log_prob, log_prob - log_prior]
        pieces = z.tensor_split(min(LATENT_PARTS, z.shape[1]), 1)
        found += [piece.square().mean(1).log() for piece in pieces]
        parts.append(torch.stack([s.double() for s in found + _of_pixels(part.float())], 1).cpu())
    return torch.cat(parts)


def calibrate(flow: Flow, held: Rows, train: Rows | None, seen: int) -> Calibration:
    """Without training images, half of the held-out ones stand in for them.

    The mean of all their classes is every image's context, so that no image needs a label.
    """
    if train is None:
        count = min(len(held) // 2, MOST_HELD)
        train, held = held[:count], held[count:]
    context = None if train.context is None else train.context.to(flow.device)
    context = flow.encode_context(context)
    context = None if context is None else context.mean(0)
    statistics = _statistics(flow, train.values, context)
    usual = Usual.of(statistics[statistics.isfinite().all(1)])
    fitted = {name: stored(part) for name, part in usual._asdict().items()}
    fitted |= {} if context is None else {"context": stored(context)}
    oddness = usual.oddness(_statistics(flow, held.values[:MOST_HELD], context))
    return Calibration.of(oddness, None, seen, fitted)


def p_values(
    flow: Flow, pixels: Tensor, progress: Callable[[float], None] = lambda share: None
) -> np.ndarray:
    """NaN for an image that holds NaN."""
    calibration, context, found = calibration_of(flow), None, np.empty(len(pixels))
    if flow.codec.context:
        context = calibration.tensor("context", flow.codec.context_coder.size, device=flow.device)
    usual, step = None, flow.chunk_rows
    with evaluating(flow):
        for start in range(0, len(pixels), step):
            part = pixels[start : start + step]
            statistics = _statistics(flow, part, context)
            usual = usual or _restored(calibration, statistics.shape[1])
            empty = part.isnan().flatten(1).any(1).cpu()
            p_value = calibration.p_values(usual.oddness(statistics))
            found[start : start + step] = p_value.masked_fill(empty, torch.nan).numpy()
            progress((start + len(part)) / len(pixels))
    return found


def _restored(calibration: Calibration, size: int) -> Usual:
    shapes = {"center": (size,), "spread": (size,), "whitening": (size, size)}
    cpu = torch.device("cpu")
    return Usual(*(calibration.tensor(name, *shape, device=cpu) for name, shape in shapes.items()))
