"""From a network's outputs to the distribution of each cell."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from flowzoo import UNLIKELY, Limits, Map, Stretch, Variables
from flowzoo_plugins.layers.any_order.network import slots
from flowzoo_plugins.layers.any_order.numbers import (
    Curve,
    Numbers,
    log_normal,
    normal_value,
    training_log_prob,
)
from flowzoo_plugins.layers.any_order.scales import Scales
from flowzoo_plugins.layers.any_order.trend import Trend
from flowzoo_plugins.layers.any_order.warp import Warp
from flowzoo_plugins.maps.logistic_mixture import LogisticMixture

KNOTS, FEWEST_SMOOTHED, FEWEST_ORDINARY = 12, 8, 20
LOGIT_LIMIT = 25.0
FORBIDDEN = 10.0  # nats off a state that breaks a rule. The few samples left are drawn again
PSEUDO_COUNT = 0.1
EDGE = 1e-15  # keeps a state's probabilities, and its noise, from their very ends


class Given(NamedTuple):
    """What other columns say of some.

    Args:
        at: those columns.
        outputs, limits: from the network, and from the rules.
        anchors, trend: from `Scales` and `Trend`.
    """

    at: slice
    outputs: Tensor
    limits: Limits
    anchors: Tensor
    trend: tuple[Tensor, Tensor]


class Heads(nn.Module):
    """A softmax over each column's states, and `Numbers` for its ordinary values.

    A state's logit is its own output, plus a piecewise-linear function of its value. So
    neighbouring values learn together, and a minor one needs no output of its own.

    Args:
        variables: the columns.
        map: for the columns with numbers.
        context: how many values condition a row.
        ordered: a column is given those before it, and not any others.
    """

    slot: Tensor
    smooth: Tensor
    knots: Tensor
    params: Tensor
    numbered: Tensor
    place: Tensor

    def __init__(self, variables: Variables, map: Map, context: int, ordered: bool) -> None:
        super().__init__()
        self.variables, self.map = variables, map
        self.scales, self.warp = Scales(len(variables), ordered), Warp(len(variables))
        self.trend = Trend(len(variables), context, ordered)
        slot, counts = slots(variables)
        ranked, numbered = torch.zeros(2, len(variables), dtype=torch.bool)
        ranked[variables.ranked], numbered[variables.numbered] = True, True
        valued = variables.worth.isfinite() & ranked[variables.owner]
        smoothed = variables.owner[valued].bincount(minlength=len(variables)) >= FEWEST_SMOOTHED
        direct = torch.tensor(counts)
        self.sizes = (direct + smoothed * KNOTS + numbered * map.params).tolist()
        self.starts = [0, *accumulate(self.sizes)]
        self.before = [0, *numbered.cumsum(0).tolist()]
        starts, smooth = torch.tensor(self.starts[:-1]), valued & smoothed[variables.owner]
        buffers = {
            "slot": slot + starts[variables.owner],
            "smooth": smooth,
            "knots": (starts + direct * smoothed)[variables.owner],
            "params": (starts + direct + smoothed * KNOTS)[numbered, None]
            + torch.arange(map.params),
            "numbered": numbered.nonzero()[:, 0],
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        self.register_buffer("place", torch.zeros(len(slot)))  # of each state, among the knots
        self.bias = (nn.Parameter if variables.stated else nn.Buffer)(torch.zeros(len(slot)))
        self.smoothed = smoothed.tolist()

    def initialize(
        self, states: Tensor, numbers: Tensor, values: Tensor, seen: Tensor, context: Tensor | None
    ) -> None:
        """`seen` are the values on the scale that the networks see."""
        variables = self.variables
        ordinary = variables.kinds(states)[0]
        wanted = ordinary | (ordinary.sum(0) < FEWEST_ORDINARY)
        self.scales.initialize(values, variables.numbered, variables.ranked, wanted)
        counts = (states + variables.first).flatten().bincount(minlength=len(self.bias))
        self.bias.copy_(((counts + PSEUDO_COUNT) / len(states)).log())
        for column in variables.owner[self.smooth].unique().tolist():
            (own,) = (self.smooth & (variables.owner == column)).nonzero(as_tuple=True)
            ranks = variables.worth[own].argsort().argsort()
            self.place[own] = (ranks * (KNOTS - 1) / len(own)).to(self.place)
        positions = torch.lerp(*variables.cell(states, numbers), numbers % 1)
        t = self.scales(positions - self.scales.anchor(values, slice(None)), slice(None))[0]
        t = t.where(ordinary, torch.nan)
        self.warp.initialize(t)
        t = self.warp(t.nan_to_num(), slice(None))[0]
        self.trend.initialize(seen, context, t.where(ordinary, torch.nan))
        if len(self.numbered):
            self.map.initialize(t[:, self.numbered].to(self.bias), None)

    # States.

    def chances(self, given: Given) -> Tensor:
        """The probability of each state of the columns, (states, rows)."""
        variables, at = self.variables, given.at
        own, start = (
            slice(variables.starts[at.start], variables.starts[at.stop]),
            self.starts[at.start],
        )
        logits = given.outputs.index_select(0, self.slot[own] - start) + self.bias[own, None]
        if any(self.smoothed[at]):
            knots, share = (
                self.knots[own] - start + self.place[own].long(),
                self.place[own, None] % 1,
            )
            smooth = self.smooth[own, None]
            logits = logits.addcmul(given.outputs.index_select(0, knots), (1 - share) * smooth)
            logits = logits.addcmul(given.outputs.index_select(0, knots + self.smooth[own]), share)
        weights = logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        if given.limits.forbidden is not None:
            weights = weights.add(given.limits.forbidden.T, alpha=-FORBIDDEN)
        weights = (
            weights.exp() * ~variables.closed[own, None] + torch.finfo(weights.dtype).tiny ** 0.5
        )
        weights = weights if self.training else weights.double()
        owner = variables.owner[own] - at.start
        totals = weights.new_zeros(at.stop - at.start, weights.shape[1]).index_add(
            0, owner, weights
        )
        floor = UNLIKELY / (variables.last[at] + 1)[owner, None].to(weights)
        return floor.addcmul(weights, ((1 - UNLIKELY) / totals).index_select(0, owner))

    def _places(self, states: Tensor, at: slice) -> Tensor:
        return (states + self.variables.first[at] - self.variables.starts[at.start]).T

    def state_to_normal(
        self, chances: Tensor, at: slice, states: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """z and log ∂z/∂noise, (rows, columns)."""
        places, totals = self._places(states, at), chances.double().cumsum(0)
        chance, ends = (
            chances.double().gather(0, places).T,
            totals[self._places(self.variables.last[None, at], at)[:, 0]].T,
        )
        upper = ends - totals.gather(0, places).T + chance * (1 - noise)
        z = normal_value((1 - upper).clamp(min=EDGE), upper.clamp(min=EDGE))
        return z, chance.log() - log_normal(z)

    @staticmethod
    def state_at(chances: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """One column's states for z, (rows, draws), and their noise."""
        chances = chances.T.double()
        totals, wanted = chances.cumsum(1), torch.special.ndtr(z)
        states = torch.searchsorted(
            totals.detach().contiguous(), wanted.detach().contiguous(), right=True
        ).clamp(max=chances.shape[1] - 1)
        noise = 1 - (totals.gather(1, states) - wanted) / chances.gather(1, states)
        return states, noise.clamp(0, 1 - 1e-9)

    # Numbers. These take cells of the columns `at`, and give values for those with numbers.

    def _own(self, at: slice) -> tuple[slice, Tensor]:
        own = slice(self.before[at.start], self.before[at.stop])
        return own, self.numbered[own]

    def _curve(self, given: Given, dtype: torch.dtype) -> Curve:
        own = self._own(given.at)[0]
        places = self.params[own].T - self.starts[given.at.start]
        params = (
            given.outputs.index_select(0, places.flatten()).unflatten(0, places.shape).to(dtype)
        )
        if isinstance(self.map, LogisticMixture):  # which prepares its parameters once
            function = self.map.curve(params)
            return lambda t: tuple(part.mT for part in function(t.mT.contiguous()))  # type: ignore[return-value]
        state = dict(chain(self.map.named_parameters(), self.map.named_buffers()))
        state = {k: v.to(dtype) for k, v in state.items() if v.is_floating_point()}

        def curve(t: Tensor) -> tuple[Tensor, Tensor]:
            each = params.permute(2, 1, 0).expand(*t.shape, -1).flatten(0, -3)
            y, log_slope = functional_call(self.map, state, (t.flatten(0, -2), each, own))
            return y.view_as(t), log_slope.view_as(t)

        return curve

    def standard(self, given: Given, values: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Several tensors of values as t, stacked, and the log-slope at the first."""
        columns = self._own(given.at)[1]
        offsets = torch.stack(list(values)).nan_to_num(posinf=1e150, neginf=-1e150) - given.anchors
        t, log_slope = self.scales(offsets[..., columns - given.at.start], columns)
        t, log_warp = self.warp(t, columns)
        shift, spread = (part[:, columns - given.at.start] for part in given.trend)
        return (t - shift) / spread, log_slope[0] + log_warp[0] - spread.log()

    def _allowed(self, given: Given, states: Tensor) -> Stretch:
        allowed = self.variables.allowed(states, given.limits, given.at)
        return Stretch(*self.standard(given, allowed)[0])

    def numbers(self, given: Given, states: Tensor) -> Numbers:
        return Numbers(self._curve(given, torch.float64), self._allowed(given, states))

    def _cells(
        self, given: Given, states: Tensor, numbers: Tensor
    ) -> tuple[Stretch, Tensor, Tensor, Tensor]:
        """The cells in t; which have a number; which are counted; and log ∂t/∂x of the others."""
        at, columns = given.at, self._own(given.at)[1] - given.at.start
        ordinary, counted = (which[:, columns] for which in self.variables.kinds(states, at))
        t, log_slope = self.standard(given, self.variables.cell(states, numbers, at))
        cell = Stretch(*t.where(ordinary, 0))
        return cell, ordinary, counted, log_slope.where(ordinary & ~counted, 0)

    def number_to_normal(
        self, given: Given, states: Tensor, numbers: Tensor, of: Numbers | None = None
    ) -> tuple[Tensor, Tensor]:
        """z and log ∂z/∂x. Where a state has no number, z is the noise in its place."""
        cell, ordinary, counted, log_bend = self._cells(given, states, numbers)
        x = numbers[:, self._own(given.at)[1] - given.at.start]
        z, log_slope = (of or self.numbers(given, states)).to_normal(cell, counted, x % 1)
        return z.where(ordinary, x), (log_slope + log_bend).where(ordinary, 0)

    def position(self, given: Given, z: Tensor, of: Numbers) -> Tensor:
        """Where one column's CDF is Φ(z)."""
        t = given.trend[0] + given.trend[1] * of.position(z)
        return self.scales.inverse(self.warp.inverse(t, given.at), given.at) + given.anchors

    def number_at(self, given: Given, states: Tensor, z: Tensor, of: Numbers) -> Tensor:
        """One column's numbers for z, (rows, 1), with their noise."""
        at = given.at
        ordinary, counted = self.variables.kinds(states, at)
        positions = self.position(given, z.where(ordinary, 0), of)
        numbers = self.variables.number_at(states, positions, at)
        if self.variables.counted[at.start]:
            noise = of.noise(self._cells(given, states, numbers)[0], z).nan_to_num()
            numbers = numbers + noise.clamp(1e-5, 1 - 1e-5) * counted
        return numbers.where(ordinary, z)

    def log_prob(self, given: Given, states: Tensor, numbers: Tensor) -> Tensor:
        """Of each cell, (rows, columns), for training. It does not go through z."""
        log_prob = self.chances(given).gather(0, self._places(states, given.at)).T.log()
        if not len(self.numbered):
            return log_prob
        cell, ordinary, _, log_bend = self._cells(given, states, numbers)
        curve, noise = self._curve(given, log_prob.dtype), numbers[:, self.numbered] % 1
        of_numbers = training_log_prob(
            curve, self._allowed(given, states), cell, noise, log_prob.dtype
        )
        return log_prob.index_add(
            1, self.numbered, (of_numbers + log_bend.to(log_prob)).where(ordinary, 0)
        )
