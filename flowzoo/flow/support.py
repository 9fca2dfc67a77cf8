"""Joining one layer's range to what the next layer, or the prior, expects."""

import torch
from torch import Tensor
from torch.distributions import Transform, biject_to, constraints
from torch.distributions.constraints import Constraint

from flowzoo.flow.contracts import Layer, Shape


def elementwise(support: Constraint) -> Constraint:
    """The constraint on each value, with one name for the half-line, open or closed."""
    while isinstance(support, constraints.independent | constraints.MixtureSameFamilyConstraint):
        support = support.base_constraint
    return constraints.nonnegative if support is constraints.positive else support


class _HalfLine(Transform):
    """y = exp(asinh(x / 2)), which grows like x where exp(x) would overflow. x = y − 1 / y."""

    domain = constraints.real
    codomain = constraints.nonnegative
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        return torch.exp(torch.asinh(x / 2))

    def _inverse(self, y: Tensor) -> Tensor:
        y = y.clamp(min=torch.finfo(y.dtype).tiny ** 0.25)  # a draw can round to exactly zero
        return y - 1 / y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.nn.functional.logsigmoid(2 * torch.asinh(x / 2))


class Join(Layer):
    """From the line onto `support` or, with `backward`, from `support` onto the line."""

    sample_rows = 0

    def __init__(self, shape: Shape, support: Constraint, backward: bool = False) -> None:
        super().__init__(shape)
        self.support, self.backward = support, backward
        self.onto = _HalfLine() if support is constraints.nonnegative else biject_to(support)
        self.codomain = constraints.real if backward else support

    def _from_line(self, x: Tensor) -> tuple[Tensor, Tensor]:
        y = self.onto(x)
        return y, self.onto.log_abs_det_jacobian(x, y).flatten(1).sum(1)

    def _to_line(self, y: Tensor) -> tuple[Tensor, Tensor]:
        x = self.onto.inv(y)
        log_det = -self.onto.log_abs_det_jacobian(x, y).flatten(1).sum(1)
        return x, log_det.masked_fill(outside(self.support, y), -torch.inf)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._to_line(x) if self.backward else self._from_line(x)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._from_line(y) if self.backward else self._to_line(y)


def outside(support: Constraint, y: Tensor) -> Tensor:
    """Which rows have a number beyond `support`. NaN is not a number, so it stays NaN."""
    return ~(support.check(y) | y.isnan()).flatten(1).all(1)


def joins(shape: Shape, source: Constraint, target: Constraint) -> list[Layer]:
    """The layers, none to two, that take `source` onto `target`."""
    source, target = elementwise(source), elementwise(target)
    if source is target:
        return []
    down: list[Layer] = [] if source is constraints.real else [Join(shape, source, backward=True)]
    return down if target is constraints.real else [*down, Join(shape, target)]
