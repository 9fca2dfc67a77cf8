"""The constrained map whose sigmoid is the CDF of a mixture of logistics."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor

from flowzoo import ALL, Map, Range
from flowzoo_plugins.numerics.bounds import bounded
from flowzoo_plugins.numerics.layout import rows_last

LOG_LIMIT = 10.0
SATURATED = 55.0
REACH, FLOOR = 20.0, 1e-7  # within ±20 a standard logistic of that weight keeps every sum above 0
SPREAD, SHARPNESS = 1.5, 3.0  # at zero parameters


class LogisticMixture(Map):
    """f(x) = logit Σₖ πₖ σ(wₖ (x − μₖ)), and a line beyond ±20.

    Ho et al. (2019), arXiv 1902.00275.

    Args:
        features: the number of coordinates.
        components: how many logistics each coordinate has.

    Example:
        >>> f = LogisticMixture(1, components=3)
        >>> f(torch.zeros(1, 1), torch.zeros(1, 1, f.params))[0].abs() < 1e-6  # the median
        tensor([[True]])
    """

    def __init__(self, features: int, components: Annotated[int, Range(1, 128)] = 8) -> None:
        super().__init__(features)
        self.components, self.params = components, 2 + 3 * components

    def curve(self, params: Tensor) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """The map for these parameters, (params, n, rows), on values (..., n, rows)."""
        count = self.components
        shift, log_scale, logits, moves, logs = params.split([1, 1, count, count, count])
        places = torch.arange(count, device=params.device, dtype=params.dtype)[:, None, None]
        means = shift + moves + (2 * places + 1 - count) * (SPREAD / count)
        weights = logits.softmax(0)
        sharpness = bounded(logs + log_scale, LOG_LIMIT).exp() * SHARPNESS
        # One more component, of little weight, is the standard logistic.
        one = torch.ones_like(shift)
        weights, sharpness = torch.cat([weights, FLOOR * one]), torch.cat([sharpness, one])
        means, heights = torch.cat([means, 0 * one]), weights * sharpness

        def function(x: Tensor) -> tuple[Tensor, Tensor]:
            inside = x.clamp(-REACH, REACH)
            # The limit keeps products out of the denormal range, where a CPU is slow.
            h = ((inside.unsqueeze(-3) - means) * sharpness).clamp(-SATURATED, SATURATED)
            below, above = h.sigmoid(), (-h).sigmoid()
            lower, upper = ((weights * side).sum(-3).log() for side in (below, above))
            log_slope = (heights * below * above).sum(-3).log() - lower - upper + FLOOR
            return lower - upper + (x - inside), log_slope.where(x == inside, 0)

        return function

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        x, params = rows_last(x, params)
        y, log_slope = self.curve(params)(x)
        return y.T, log_slope.T
