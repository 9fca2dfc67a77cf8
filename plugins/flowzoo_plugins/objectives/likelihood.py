"""Maximum likelihood."""

from torch import Tensor

from flowzoo import Objective, Step


class Likelihood(Objective):
    """log q(x) of the training rows.

    Args:
        flow, target: as in `Objective`.
    """

    def __call__(self, step: Step) -> Tensor:
        return self.flow.score(step.rows, step.context, step.noise)
