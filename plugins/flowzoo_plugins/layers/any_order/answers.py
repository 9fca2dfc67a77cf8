"""The heads' distribution of one column, as the answer to a question."""

from functools import partial

import torch
from torch import Tensor

from flowzoo import Answer, Stretch
from flowzoo_plugins.layers.any_order.heads import Given, Heads


class Positions:
    """The heads take (..., rows, 1), so the values of a row are laid along a leading axis.

    Args:
        heads, given: for one column.
        states: whose numbers these are.
    """

    def __init__(self, heads: Heads, given: Given, states: Tensor) -> None:
        self.heads, self.given = heads, given
        states = states.expand(*states.shape[:-2], given.outputs.shape[-1], 1)
        self.numbers = heads.numbers(given, _laid(states))

    def below(self, positions: Tensor) -> Tensor:
        t = self.heads.standard(self.given, [_laid(positions)])[0]
        return _back(self.numbers.below(t[0]))

    def density(self, positions: Tensor) -> Tensor:
        counted = torch.zeros_like(positions, dtype=torch.bool)
        return self.probability(Stretch(positions, positions), counted)

    def probability(self, cell: Stretch, counted: Tensor) -> Tensor:
        t, log_slope = self.heads.standard(self.given, [*map(_laid, cell)])
        found = self.numbers.probability(Stretch(*t), _laid(counted))[0]
        return _back(found * log_slope.exp().where(~_laid(counted), 1))

    def at(self, z: Tensor) -> Tensor:
        return _back(self.heads.position(self.given, _laid(z), self.numbers))


def _laid(values: Tensor) -> Tensor:
    return values.mT[..., None]


def _back(values: Tensor) -> Tensor:
    return values[..., 0].mT


def answer_of(heads: Heads, given: Given) -> Answer:
    """What the heads say of the one column `given.at`.

    Args:
        heads, given: as in `Positions`.
    """
    return Answer(heads.chances(given).T, partial(Positions, heads, given))
