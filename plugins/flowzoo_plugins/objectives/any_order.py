"""The likelihood, and beside it that of hidden columns given random others."""

from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor

from flowzoo import Count, Flow, FlowzooError, Objective, Range, Step
from flowzoo_plugins.layers.any_order.layer import AnyOrder

VALIDATED_SHARES = (0.2, 0.45, 0.7)  # all where rows are shown in many ways, and else the last


class AnyOrderLikelihood(Objective):
    """log q(x), and now and then the sum of log q(xᵢ | shown) over each row's hidden columns.

    A row shows a random share of its columns. The two terms train separate
    networks, and only the first counts in the figure that is logged.
    Uria, Murray and Larochelle (2014), arXiv 1310.1757.

    Args:
        flow, target: as in `Objective`. The flow must start with an `any-order` layer.
        every: the second network learns in one of so many steps.
        ways: in how many ways it is then shown each row.
        decay: its share of the weight decay.
        shown: the mean share of a row's columns that it is shown.
    """

    compiles = False

    def __init__(
        self,
        flow: Flow,
        target: Callable[[Tensor, int], Tensor] | None = None,
        every: Count = 3,
        ways: Count = 1,
        decay: Annotated[float, Range(0)] = 1.0,
        shown: Annotated[float, Range(0.1, 0.9)] = 2 / 3,
    ) -> None:
        super().__init__(flow, target)
        layer = next(iter(flow.layers), None)
        if not isinstance(layer, AnyOrder):
            raise FlowzooError("The any-order objective needs any-order as the first layer.")
        self.layer, self.every, self.ways = layer, every, ways
        self.draws = ways * (len(layer.variables) + 1) if layer.asks else 0
        layer.answers.fill_(layer.asks)
        self.side_decay, self.power = decay, 1 / shown - 1
        self.side = [layer.questions, layer.question_heads] if layer.asks else []

    def resting(self, step: int) -> list[Tensor]:
        return [w for part in self.side for w in part.parameters()] if step % self.every else []

    def side_score(self, rows: Tensor, context: Tensor | None) -> Tensor:
        flow, layer = self.flow, self.layer
        noise = flow.codec.own_noise(rows)  # type: ignore[operator]
        x, shares = flow.codec.encode(rows, noise)[0], VALIDATED_SHARES[-max(1, self.ways // 4) :]
        shown = noise[:, : len(layer.variables)] < noise.new_tensor(shares)[:, None, None]
        scores = layer.log_prob_given(x.nan_to_num(0, 0), shown, flow.encode_context(context))
        return scores.where(x.isfinite().all(1), 0).nan_to_num(0)

    def joint(self, x: Tensor, context: Tensor | None, correction: Tensor) -> Tensor:
        """log q of encoded rows, with the codec's `correction`."""
        if self.flow.codec.discrete and not self.flow.codec.lower_bound:
            return self.layer.log_prob(x, context)
        return self.flow.density(x, context) + correction

    def __call__(self, step: Step) -> Tensor:
        flow, layer = self.flow, self.layer
        context = flow.encode_context(step.context)
        x, correction = flow.codec.encode(step.rows, step.noise)
        with torch.autocast(x.device.type, enabled=False):
            scores = self.joint(flow.cast(x), context, correction)
            if step.draws is None or step.number % self.every:
                return scores
            draws = step.draws.unflatten(1, (self.ways, -1)).transpose(0, 1)
            ways = torch.arange(self.ways, device=x.device)[:, None, None]
            shown = draws[..., 1:] < ((ways + draws[..., :1]) / self.ways) ** self.power
            hidden = layer.log_prob_given(x, shown, context)
        return scores + (hidden - hidden.detach())
