"""The reverse KL divergence, for a fit to a log-density. It can drop a mode."""

from collections.abc import Callable

from torch import Tensor

from flowzoo import Flow, FlowzooError, Objective, Step


class ReverseKL(Objective):
    """log p̃(x) − log q(x) at the flow's own samples, whose mean is log Z − KL(q ‖ p).

    Rezende and Mohamed (2015), arXiv 1505.05770.

    Args:
        flow, target: as in `Objective`. A batch only says how many rows to draw.
    """

    compiles = False

    def __init__(self, flow: Flow, target: Callable[[Tensor, int], Tensor] | None = None) -> None:
        super().__init__(flow, target)
        if target is None:
            raise FlowzooError("reverse-kl needs a log-density. Use flowzoo.fit_density.")

    def __call__(self, step: Step) -> Tensor:
        assert self.target is not None
        rows, log_q = self.flow.draw_scored(len(step.rows))
        log_p = self.target(rows, step.number)
        return (log_p - log_q).where(log_p.isfinite(), 0)
