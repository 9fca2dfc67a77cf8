"""A flow behind the interface of `torch.distributions`."""

from typing import Any

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from flowzoo.errors import FlowzooError


class FlowDistribution(Distribution):
    """The batch shape is that of the context, and the event shape that of one row."""

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012

    def __init__(self, flow: Any, context: Tensor | None, batch: Any = None) -> None:
        self.flow, self.context = flow, context
        self.has_rsample = flow.has_rsample and not flow.codec.discrete
        self._contexts = torch.Size(() if context is None else context.shape[:-1])
        batch = self._contexts if batch is None else torch.Size(batch)
        super().__init__(batch, torch.Size(flow.codec.row_shape), validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.independent(self.flow.codec.support, len(self.event_shape))

    def expand(self, batch_shape: Any, _instance: Any = None) -> "FlowDistribution":
        context = None if self.context is None else self.context.expand(*batch_shape, -1)
        return FlowDistribution(self.flow, context, batch_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.shape == self.event_shape:
            return self.log_prob(value.expand(1, *self.batch_shape, *self.event_shape))[0]
        return self.flow.log_prob(value, self.context)

    def _size(self, sample_shape: Any) -> tuple[int, ...]:
        return (*sample_shape, *(self.batch_shape if self.context is None else ()))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.flow.sample(self._size(sample_shape), self.context)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        if not self.has_rsample:
            what = "Discrete values" if self.flow.codec.discrete else "This prior's samples"
            raise FlowzooError(f"{what} have no gradient. Use sample().")
        return self.flow.draw(self._size(sample_shape), self.context, rounded=True, polished=False)
