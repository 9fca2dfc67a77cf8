"""The likelihood, and beside it that of hidden columns given random others."""

from collections.abc import Callable

import torch
from torch import Tensor

from flowzoo import Count, Flow, FlowzooError, Objective, Step
from flowzoo_plugins.layers.any_order.layer import AnyOrder


class AnyOrderLikelihood(Objective):
    """log q(x), and now and then the sum of log q(xᵢ | shown) over each row's hidden columns.

    A row shows a random share of its columns, two thirds on average. The two terms train separate
    networks, and only the first counts in the figure that is logged.
    Uria, Murray and Larochelle (2014), arXiv 1310.1757.

    Args:
        flow, target: as in `Objective`. The flow must start with an `any-order` layer.
        every: the second network learns in one of so many steps.
    """

    compiles = False

    def __init__(
        self, flow: Flow, target: Callable[[Tensor, int], Tensor] | None = None, every: Count = 3
    ) -> None:
        super().__init__(flow, target)
        layer = next(iter(flow.layers), None)
        if not isinstance(layer, AnyOrder):
            raise FlowzooError("The any-order objective needs any-order as the first layer.")
        self.layer, self.every = layer, every
        self.draws = len(layer.variables) + 1 if layer.asks else 0
        layer.answers.fill_(layer.asks)

    def resting(self, step: int) -> list[Tensor]:
        if not self.draws or step % self.every == 0:
            return []
        return [*self.layer.questions.parameters(), *self.layer.question_heads.parameters()]

    def __call__(self, step: Step) -> Tensor:
        flow, layer = self.flow, self.layer
        if not layer.on_table:
            return flow.score(step.rows, step.context, step.noise)
        context = flow.encode_context(step.context)
        x, correction = flow.codec.encode(step.rows, step.noise)
        with torch.autocast(x.device.type, enabled=False):
            alone = flow.codec.discrete and not flow.codec.lower_bound
            scores = layer.log_prob(x, context) if alone else flow.density(x, context) + correction
            if step.draws is None or step.number % self.every:
                return scores
            shown = step.draws[:, 1:] < step.draws[:, :1].sqrt()
            hidden = layer.log_prob_given(x, shown, context).sum(1)
        return scores + (hidden - hidden.detach())
