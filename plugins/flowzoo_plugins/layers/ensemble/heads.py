"""From the members' outputs to one distribution of each cell."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from flowzoo import Map, Variables
from flowzoo_plugins.layers.any_order.heads import Given, Heads
from flowzoo_plugins.layers.any_order.numbers import Curve, training_log_prob


def _along_rows(given: Given) -> Given:
    """With the members' outputs one after another, as if they were so many more rows."""
    forbidden, members = given.limits.forbidden, given.outputs.shape[1]
    if forbidden is not None:
        given = given._replace(limits=given.limits._replace(forbidden=forbidden.repeat(members, 1)))
    return given._replace(outputs=given.outputs.flatten(1))


class MeanHeads(Heads):
    """The mean of the members' state probabilities, and of their CDFs.

    The outputs that it is given are (outputs, members, rows).

    Args:
        variables, map, context: as in `Heads`.
        widening: divides the logit of each member's CDF before the mean is taken.
    """

    def __init__(self, variables: Variables, map: Map, context: int, widening: float) -> None:
        super().__init__(variables, map, context, ordered=True)
        self.widening = widening

    def _each_chances(self, given: Given) -> Tensor:
        """(states, members, rows)."""
        return super().chances(_along_rows(given)).unflatten(1, given.outputs.shape[1:])

    def _each_curve(self, given: Given, dtype: torch.dtype) -> Curve:
        """From values (..., rows, columns) to results (..., members, rows, columns)."""
        curve, sizes = super()._curve(_along_rows(given), dtype), given.outputs.shape[1:]

        def each(t: Tensor) -> tuple[Tensor, Tensor]:
            y, log_slope = curve(t.unsqueeze(-3).expand(*t.shape[:-2], *sizes, -1).flatten(-3, -2))
            return y.unflatten(-2, sizes), log_slope.unflatten(-2, sizes)

        return each

    def chances(self, given: Given) -> Tensor:
        return self._each_chances(given).mean(1)

    def _curve(self, given: Given, dtype: torch.dtype) -> Curve:
        each = self._each_curve(given, dtype)
        log_factor = math.log(given.outputs.shape[1] / self.widening)

        def mean(t: Tensor) -> tuple[Tensor, Tensor]:
            """logit mean σ(y), in logarithms so that both tails keep their digits."""
            y, log_slope = each(t)
            below, above = logsigmoid(y / self.widening), logsigmoid(y / -self.widening)
            lower, upper = below.logsumexp(-3), above.logsumexp(-3)
            log_density = (below + above + log_slope).logsumexp(-3)
            return lower - upper, log_density - lower - upper + log_factor

        return mean

    def members_log_prob(self, given: Given, states: Tensor, numbers: Tensor) -> Tensor:
        """`log_prob` of each row under each member by itself, (members, rows)."""
        members, log_prob = given.outputs.shape[1], torch.zeros_like(given.outputs[0])
        if self.variables.stated:
            places = self._places(states, given.at)[:, None].expand(-1, members, -1)
            log_prob = self._each_chances(given).gather(0, places).log().sum(0)
        if not self.variables.numbered:
            return log_prob
        cell, ordinary, _, log_bend = self._cells(given, states, numbers)
        curve, noise = self._each_curve(given, log_prob.dtype), numbers[:, self.numbered] % 1
        allowed = self._allowed(given, states)
        of_numbers = training_log_prob(curve, allowed, cell, noise, log_prob.dtype)
        return log_prob + (of_numbers + log_bend.to(log_prob)).where(ordinary, 0).sum(2)
