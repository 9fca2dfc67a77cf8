"""The likelihood of each member of an ensemble by itself."""

from collections.abc import Callable
from typing import Annotated

from torch import Tensor

from flowzoo import Count, Flow, FlowzooError, Range
from flowzoo_plugins.layers.ensemble.layer import Ensemble
from flowzoo_plugins.objectives.any_order import AnyOrderLikelihood
from flowzoo_plugins.priors.factorial import Normal


class EnsembleLikelihood(AnyOrderLikelihood):
    """`any-order`, with the mean of the members' log q(x) for that of their mixture.

    Trained as a mixture, they would share out the rows and overfit as one large network does.
    That is the only way left under another prior than `normal`, or with further layers.

    Args:
        flow, target: as in `Objective`. The flow must start with an `ensemble` layer.
        every: as in `any-order`.
        smoothing: the strength of a penalty that silences the waves that fit only noise.
            It does not count in the figure that is logged.
    """

    layer: Ensemble

    def __init__(
        self,
        flow: Flow,
        target: Callable[[Tensor, int], Tensor] | None = None,
        every: Count = 1,
        smoothing: Annotated[float, Range(0)] = 0.03,
    ) -> None:
        if not isinstance(next(iter(flow.layers), None), Ensemble):
            raise FlowzooError("The ensemble objective needs ensemble as the first layer.")
        super().__init__(flow, target, every)
        self.smoothing = smoothing
        self.apart = len(flow.layers) == 1 and isinstance(flow.prior, Normal)

    def joint(self, x: Tensor, context: Tensor | None, correction: Tensor) -> Tensor:
        if self.apart:
            scores = self.layer.members_log_prob(x, context).mean(0)
            # On a table the correction is for noise that only z sees.
            scores = scores if self.layer.on_table else scores + correction
        else:
            scores = super().joint(x, context, correction)
        if self.layer.network.waves is None:
            return scores
        penalty = self.smoothing * self.layer.network.waves.roughness()
        return scores - (penalty - penalty.detach())
