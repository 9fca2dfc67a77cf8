"""One autoregressive layer in which each column's map is its conditional CDF."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor

from flowzoo import (
    Answer,
    ColumnLayer,
    Component,
    Count,
    FlowzooError,
    Fraction,
    Limits,
    Map,
    Range,
    Shape,
)
from flowzoo_plugins.layers.any_order.answers import answer_of
from flowzoo_plugins.layers.any_order.heads import Given, Heads
from flowzoo_plugins.layers.any_order.network import Inputs, Network
from flowzoo_plugins.layers.any_order.scales import Scales

DEFAULT_MAP = "logistic-mixture"
CATEGORY_WEIGHT = 4.0  # or the noisier gradients of the numbers would drown a category's
CHUNK_GAIN = 4  # a chunk takes hundreds of small operations, so it pays to make it large


class AnyOrder(ColumnLayer):
    """zᵢ = Φ⁻¹(Fᵢ(xᵢ | x₁, …, xᵢ₋₁)), with exact probabilities for a table's discrete values.

    A category, an empty cell or a shared value takes its share of a softmax. A rounded number has
    the probability F(x + h/2) − F(x − h/2), where F = σ(map), and a bound cuts F off. The joint
    density takes the columns in their order, through a masked network. A second network is told
    which columns it may see, and so gives any column given any others (Uria, Murray and Larochelle
    2014, arXiv 1310.1757). The objective `any-order` trains both.

    Args:
        shape, context: the shape of a row, and how many values condition it.
        map: any map of the whole line.
        width, blocks: units and gated residual blocks of the masked network.
        question_width: units of the second network.
        bins: of the piecewise-linear code through which the networks see a number.
        dropout: the share of the masked network's units that training drops.

    Example:
        >>> import flowzoo
        >>> flow = flowzoo.build("any-order", 2, width=16)
        >>> x = torch.tensor([[0.5, -1.0]])
        >>> torch.allclose(flow.decode(flow.encode(x)), x, atol=1e-4)
        True
    """

    sample_rows = 32_768
    answers: Tensor

    def __init__(
        self,
        shape: Shape,
        context: int = 0,
        map: Annotated[Callable[..., Map], Component("map")] = DEFAULT_MAP,  # type: ignore[assignment]
        width: Count = 128,
        blocks: Annotated[int, Range(0, 64)] = 2,
        question_width: Count = 96,
        bins: Annotated[int, Range(1, 256)] = 16,
        dropout: Fraction = 0.0,
    ) -> None:
        super().__init__(shape, context)
        variables, count = self.variables, max(1, len(self.variables.numbered))
        self.all = slice(0, len(variables))
        self.inputs = Inputs(variables, bins)
        self.heads = Heads(variables, map(count), context, ordered=True)
        if self.heads.map.codomain is not Map.codomain:
            raise FlowzooError("The any-order layer needs a map onto the whole line.")
        sizes = self.inputs.sizes, self.heads.sizes
        self.network = Network(*sizes, context, width, blocks, dropout, ordered=True)
        # The networks see the values through these.
        self.scales = Scales(len(variables), anchored=False)
        # The joint density of one column is the answer to every question.
        self.asks = self.on_table and not (self.alone and len(variables) == 1)
        if self.asks:
            self.question_heads = Heads(variables, map(count), context, ordered=False)
            seen = context + len(variables)
            self.questions = Network(*sizes, seen, question_width, blocks, 0.0, ordered=False)
        self.register_buffer("answers", torch.tensor(False))
        largest = max(width, variables.starts[-1], *(sum(size) for size in sizes))
        self.footprint = max(largest, count * self.heads.map.footprint) // (
            2 if self.on_table else 1
        )

    @property
    def inverse_footprint(self) -> int:
        return max(1, self.footprint // CHUNK_GAIN)

    def _cells(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """States, their noise, numbers and values."""
        states, noise, numbers = self.variables.split(x.flatten(1).double())
        return states, noise, numbers, self.variables.values(states, numbers)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        states, _, numbers, values = self._cells(x)
        self.scales.initialize(values, [], [], values.isfinite())
        t = self._standard(values, self.all)
        for heads in (part for part in self.children() if isinstance(part, Heads)):
            heads.initialize(states, numbers, values, t, context)
        self.inputs.initialize(t)

    def _standard(self, values: Tensor, at: slice) -> Tensor:
        """The values on the scale that the networks see. Labels have none, unless they are two."""
        t = self.scales(values.nan_to_num(), at)[0]
        return t.where(values.isfinite() & self.inputs.has_value[at], torch.nan)

    def _seen(
        self, states: Tensor, values: Tensor, t: Tensor, anchors: Tensor | None, at: slice
    ) -> Tensor:
        """Network inputs. There are `anchors` if the earlier columns are known."""
        residual = t if anchors is None else self.heads.scales(values.nan_to_num() - anchors, at)[0]
        residual = residual.where(t.isfinite(), 0)
        return self.inputs(states + self.variables.first[at], t, residual, at)

    def _given(self, states: Tensor, values: Tensor, context: Tensor | None) -> Given:
        anchors, t = self.heads.scales.anchor(values, self.all), self._standard(values, self.all)
        outputs = self.network(self._seen(states, values, t, anchors, self.all), context)
        # Training rows break no rule, so forbidding states would cost time and teach nothing.
        limits = self.variables.limits(states, values, self.all, bounds_only=self.training)
        return Given(self.all, outputs, limits, anchors, self.heads.trend(t, context, self.all))

    def log_prob(self, x: Tensor, context: Tensor | None) -> Tensor:
        """Of each row's cells, under a normal prior. It is quicker than going through z."""
        states, _, numbers, values = self._cells(x)
        return self.heads.log_prob(self._given(states, values, context), states, numbers).sum(1)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        states, noise, numbers, values = self._cells(x)
        given, stated, parts = self._given(states, values, context), self.variables.stated, []
        if stated:
            z, log_slope = self.heads.state_to_normal(
                self.heads.chances(given), self.all, states, noise
            )
            parts.append((z[:, stated], log_slope[:, stated]))
        if self.variables.numbered:
            parts.append(self.heads.number_to_normal(given, states, numbers))
        z, log_slope = (torch.cat(part, 1).to(x.dtype) for part in zip(*parts, strict=True))
        return z.view_as(x), log_slope.sum(1)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        variables, heads = self.variables, self.heads
        wanted = y.flatten(1).double().T.contiguous()[:, :, None].unbind()
        of_states = dict(zip(variables.stated, wanted, strict=False))
        of_numbers = dict(zip(variables.numbered, wanted[len(of_states) :], strict=True))
        states = y.new_zeros(len(y), len(variables), dtype=torch.long)
        values = y.new_full(states.shape, torch.nan, dtype=torch.float64)
        t = values.clone()
        # The compiler mistraces generators, so it gets a whole pass for each column.
        like, plain = heads.bias.new_empty(len(y), 0), torch.compiler.is_compiling()
        steps = None if plain else self.network.steps(like, context)
        placed, numbers = [], []
        seen: list[Tensor] = []
        log_det = values.new_zeros(len(y), 1)
        for column in range(len(variables)):
            at = slice(column, column + 1)
            if steps is None:
                outputs = self.network.outputs_after(seen, like, context)
            else:
                outputs = steps.send(seen.pop()) if seen else next(steps)
            limits = variables.limits(states, values, at)
            anchors, trend = heads.scales.anchor(values, at), heads.trend(t, context, at)
            given = Given(at, outputs, limits, anchors, trend)
            state, number = states[:, at].clone(), torch.zeros_like(given.anchors)
            if column in of_states:
                chances = heads.chances(given)
                state, noise = heads.state_at(chances, of_states[column])
                placed.append(state + noise)
                log_det = log_det - heads.state_to_normal(chances, at, state, noise)[1]
            if column in of_numbers:
                of = heads.numbers(given, state)
                numbers.append(number := heads.number_at(given, state, of_numbers[column], of))
                log_det = log_det - heads.number_to_normal(given, state, number, of)[1]
            value = variables.values(state, number, at)
            if torch.is_grad_enabled():  # the backward pass needs them as they were
                states, values, t = states.clone(), values.clone(), t.clone()
            states[:, at], values[:, at], t[:, at] = state, value, self._standard(value, at)
            seen.append(self._seen(state, value, t[:, at], anchors, at))
        x = torch.cat([*placed, *numbers], 1)
        return x.to(y.dtype).view_as(y), log_det[:, 0].to(y.dtype)

    # Any column given any others.

    def _asked(
        self, states: Tensor, values: Tensor, shown: Tensor, context: Tensor | None, at: slice
    ) -> Given:
        """For each way of showing each row, `shown` (ways, rows, columns), one after another."""
        variables, starts, ways = self.variables, self.question_heads.starts, len(shown)
        t = self._standard(values, self.all)
        seen, shown = self._seen(states, values, t, None, self.all), shown.flatten(0, 1)
        flags, sizes = shown.to(seen.dtype), states.new_tensor(self.inputs.sizes)
        kept = flags.T.repeat_interleave(sizes, 0, output_size=len(seen))
        seen = kept.unflatten(1, (ways, -1)).mul_(seen[:, None]).flatten(1)
        context = None if context is None else context.repeat(ways, 1)
        outputs = self.questions(seen, flags if context is None else torch.cat([context, flags], 1))
        limits = Limits(None, variables.low[None, at], variables.high[None, at])
        t = t.repeat(ways, 1).masked_fill(~shown, torch.nan)
        trend = self.question_heads.trend(t, context, at)
        outputs = outputs if at == self.all else outputs[starts[at.start] : starts[at.stop]]
        return Given(at, outputs, limits, t.new_zeros(1, 1), trend)

    def log_prob_given(self, x: Tensor, shown: Tensor, context: Tensor | None) -> Tensor:
        """The weighted sum over a row's hidden cells, given the others.

        `shown` is (ways, rows, columns), and the result is the mean over the ways.
        """
        heads, (states, _, numbers, values) = self.question_heads, self._cells(x)
        given, hidden = self._asked(states, values, shown, context, self.all), ~shown.flatten(0, 1)
        # The heads take each column alone, so each gets only the rows in which it is hidden.
        places = hidden.byte().argsort(dim=0, descending=True, stable=True)
        places = places[: max(1, int(hidden.sum(0).max()))]
        each = places.T.repeat_interleave(states.new_tensor(heads.sizes), 0)
        shift, spread = (part.expand_as(hidden).gather(0, places) for part in given.trend)
        given = given._replace(outputs=given.outputs.gather(1, each), trend=(shift, spread))
        rows = places % len(x)
        log_prob = heads.log_prob(given, states.gather(0, rows), numbers.gather(0, rows))
        weights = log_prob.new_full((log_prob.shape[1],), CATEGORY_WEIGHT).index_fill(
            0, heads.numbered, 1
        )
        log_prob = log_prob * weights * hidden.gather(0, places) / len(shown)
        return log_prob.new_zeros(len(x)).index_add(0, rows.flatten(), log_prob.flatten())

    def answer(
        self, x: Tensor, shown: Tensor, binding: Tensor, column: int, context: Tensor | None
    ) -> Answer:
        states, _, _, values = self._cells(x)
        at, earlier = slice(column, column + 1), torch.arange(shown.shape[1]) < column
        if self.alone and (shown == earlier.to(shown)).all():  # as the joint density takes it
            whole, starts = self._given(states, values, context), self.heads.starts
            limits = self.variables.limits(states, values, at)
            outputs, trend = whole.outputs[starts[column] : starts[column + 1]], whole.trend
            shift, spread = (part[:, at] for part in trend)
            given = Given(at, outputs, limits, whole.anchors[:, at], (shift, spread))
            return answer_of(self.heads, given)
        if not self.answers:
            raise FlowzooError(
                "This model was not trained to answer. Fit with optim.objective=any-order."
            )
        known = states.masked_fill(~binding, -1), values.masked_fill(~binding, torch.nan)
        limits = self.variables.limits(*known, at, any_order=True)
        given = self._asked(states, values, shown[None], context, at)._replace(limits=limits)
        return answer_of(self.question_heads, given)
