"""What an objective and a diagnostic must do. Nothing here imports Lightning."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from flowzoo.flow.flow import Flow

Encoded = list[tuple[Tensor, Tensor | None]]
"""Chunks of x and its context, as the layers take them."""


class Step(NamedTuple):
    """One batch of training.

    Attributes:
        rows, context: in the user's units.
        noise: for the codec, or None if it takes none.
        draws: the uniform values that the objective asked for, (rows, draws), or None. Like the
            noise, a row's are the same on any number of processes.
        number: of optimizer steps so far.
    """

    rows: Tensor
    context: Tensor | None
    noise: Tensor | None
    draws: Tensor | None
    number: int


class Objective:
    """What training raises. Validation always measures the log-likelihood.

    Args:
        flow: the flow to train.
        target: for a fit without data, the unnormalized log-density of rows at a step.

    Attributes:
        draws: how many uniform values it needs for each row.
        compiles: whether it may run through `torch.compile`.
        side: parts of the flow that the likelihood does not use. A run keeps those weights of
            theirs that have the best `side_score`.
        side_decay: the share of the weight decay that those parts get.
    """

    draws = 0
    compiles = True
    side: Sequence[nn.Module] = ()
    side_decay = 1.0

    def __init__(self, flow: Flow, target: Callable[[Tensor, int], Tensor] | None = None) -> None:
        self.flow, self.target = flow, target

    def __call__(self, step: Step) -> Tensor:
        """A score for each row. Training raises their weighted mean."""
        raise NotImplementedError

    def side_score(self, rows: Tensor, context: Tensor | None) -> Tensor:
        """How well the `side` parts do on each of these validation `rows`, with their `context`."""
        raise NotImplementedError

    def resting(self, step: int) -> list[Tensor]:
        """The weights that this `step` does not train."""
        return []


class Diagnostic:
    """A measurement for `history.csv`, a picture for the run folder, or both.

    Args:
        flow: the flow before its first step, so that a subclass can remember the start.
    """

    def __init__(self, flow: Flow) -> None:
        self.flow = flow

    def measure(self, rows: Encoded) -> dict[str, float]:
        """Figures by name, from some validation `rows`, if the config's `metrics` asks for them."""
        return {}

    @staticmethod
    def figure(flow: Flow) -> Any:
        """A matplotlib figure of a trained `flow`, or None. Every run asks every diagnostic."""
        return None
