"""A mixture of logistics that is cut off at two bounds, or goes round a circle."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import ndtri

from flowzoo import Box
from flowzoo_plugins.numerics.bounds import bounded

SHARED_PARAMS = 3  # two for the centre, and the scale
LOG_LIMIT, SATURATED = 8.0, 38.0
REACH, FLOOR = 10.0, 1e-6  # within ±10 a standard logistic of that weight keeps every sum above 0
SHARPNESS, APART = 2.0, 0.6  # at zero parameters
LEAST_ARROW = 0.5  # the squared length under which an arrow says nothing
FADING = 0.135  # the scale on which a copy's weight fades, as a share of the overlap
LOG_ROOT_TAU = math.log(math.tau) / 2


@dataclass
class Mixture:
    """Each tensor is (components, rows, n), for the n coordinates `at` of the box.

    Args:
        box, at: the bounds.
        means: as distances from the lower bound.
        sharpness, weights: one over each scale, and each share before the cut.
    """

    box: Box
    at: slice
    means: Tensor
    sharpness: Tensor
    weights: Tensor

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Φ⁻¹ of the CDF, and its log-slope. Where x has no bounds, this is the identity."""
        inside = x.clamp(-REACH, REACH)
        above, below, log_closing = self.box.closed(inside, self.at)
        width = self.box.width[self.at].to(x)
        first, here, last = (
            ((place - self.means) * self.sharpness).clamp(-SATURATED, SATURATED)
            for place in (0, above, width)
        )
        rising, falling = here.sigmoid(), (-here).sigmoid()
        # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which keeps its digits near a bound.
        lower = rising * (-first).sigmoid() * self._filled(above)
        upper = falling * last.sigmoid() * self._filled(below)
        lower = (self.weights * lower).sum(0) + FLOOR * inside.sigmoid()
        upper = (self.weights * upper).sum(0) + FLOOR * (-inside).sigmoid()
        density = (self.weights * self.sharpness * rising * falling).sum(0) * log_closing.exp()
        density = density + FLOOR * inside.sigmoid() * (-inside).sigmoid()
        is_lower, mass = lower < upper, lower + upper
        tail = ndtri(lower.where(is_lower, upper) / mass)
        log_slope = (density / mass).log() + tail.square() / 2 + LOG_ROOT_TAU
        y, cut = tail.where(is_lower, -tail) + (x - inside), self.box.bounded[self.at]
        return y.where(cut, x), log_slope.where(cut & (x == inside), 0)

    def _filled(self, distance: Tensor) -> Tensor:
        return -(-distance * self.sharpness).clamp(min=-SATURATED).expm1()


def mixture(box: Box, at: slice, params: Tensor, spread: Tensor, circles: bool) -> Mixture:
    """Between bounds the first parameter is the centre. On a circle, the first two are an arrow.

    An arrow points at the centre, and a longer one makes the mixture narrower. So the centre can
    go all the way round without a jump in the parameters.

    Args:
        box, at: the bounds.
        params: (`SHARED_PARAMS` + 3 · components, rows, n).
        spread: the scale at zero parameters, (n,).
        circles: whether any coordinate is circular.
    """
    (centre, across, log_scale), own = params[:SHARED_PARAMS], params[SHARED_PARAMS:]
    logits, moves, logs = own.chunk(3)
    period = box.period[at].to(params)
    is_circle, overlap = period > 0, box.width[at].to(params) - period
    if circles:
        length = (centre.square() + across.square() + LEAST_ARROW).sqrt()
        turn = across.atan2(centre.where(centre.abs() + across.abs() > 1e-6, 1)) / math.tau
        centre = centre.where(~is_circle, turn * period)
        spread = spread.where(~is_circle, period / math.tau / length)
    unit = spread * bounded(log_scale, LOG_LIMIT).exp()
    places = torch.linspace(-APART, APART, len(moves), device=params.device)[:, None, None]
    means, weights = centre + unit * (moves + places), logits.softmax(0)
    sharpness = SHARPNESS * bounded(logs, LOG_LIMIT).exp() / unit
    if not circles:
        return Mixture(box, at, means, sharpness, weights)
    # Each component stands once in each turn, with about the weight that training gives it there.
    past_cut = (means - overlap / 2) % period.where(is_circle, 1)
    turns = torch.arange(-1, 2, device=params.device)[:, None, None, None]
    past_cut, fading = past_cut + turns * period, (FADING * overlap).hypot(1 / sharpness)
    shares = (past_cut / fading).sigmoid() * ((period - past_cut) / fading).sigmoid()
    shares = shares.clamp(min=FLOOR**2).where(is_circle, 1)
    means = (past_cut + overlap / 2).where(is_circle, means)
    weights = weights * shares / shares.sum(0)
    return Mixture(box, at, means.flatten(0, 1), sharpness.repeat(3, 1, 1), weights.flatten(0, 1))
