"""The contract of a codec: what stands between a user's rows and the values that layers take."""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import constraints

from flowzoo.errors import FlowzooError
from flowzoo.flow.box import Box
from flowzoo.flow.contracts import Shape
from flowzoo.flow.precision import KeepsPrecision

Noise = Tensor | float | None
"""Training's noise in (0, 1), shaped like x; 0.5 for the middle of each discrete value; or None
for noise that depends on the row alone."""

NO_COLUMNS = "This is a model of images, and only a table's model takes questions about columns."


def as_tensor(data: Any, what: str) -> Tensor:
    """A tensor as it is, and anything else through NumPy, which keeps float64."""
    if isinstance(data, Tensor):
        return data
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMA(data) else np.asarray(data)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        dtype = array.dtype if array.dtype in (np.uint8, np.float32) else np.float64
        return torch.from_numpy(np.require(array, dtype, ["C", "W"]))
    except (TypeError, ValueError) as error:
        raise FlowzooError(f"Cannot read the {what} as real numbers: {error}.") from error


class Fault(NamedTuple):
    """Why some rows have no finite score. With `empty` they have none at all, and else −∞."""

    reason: str
    rows: Tensor
    empty: bool = False


class Pattern(NamedTuple):
    """What a context is made of: a "set" or a "series" of observations with `values` each."""

    kind: Literal["set", "series"] | None = None
    values: int = 1


class ContextCoder(nn.Module):
    """Turns the `width` values that condition a row into the `size` that layers see."""

    width: int
    size: int

    def check(self, context: Any, data: Any = None) -> Tensor | None:
        """Whatever the user passed, as (..., width). `data` are the rows, which may hold it."""
        raise NotImplementedError

    def require_known(self, context: Tensor) -> None:
        """Refuse a context for which nothing can be sampled."""
        raise NotImplementedError

    def initialize(self, context: Tensor) -> None:
        raise NotImplementedError

    def pattern(self, rows: Tensor, context: Tensor) -> Pattern:
        """What the training rows show of it."""
        raise NotImplementedError

    def repeat(self, values: int) -> None:
        """Before `initialize`: the context is a row of like observations, each of `values`."""
        raise NotImplementedError

    def example(self) -> dict[str, str]:
        """A usual value for each named column."""
        raise NotImplementedError


class Codec(KeepsPrecision):
    """What is not a bijection. `rows` are in the user's units, and x is what the layers take.

    Attributes:
        medium: the name of the kind of data, "table" or "image".
        questions: where the class lives that answers questions about columns, if it has any. It
            builds on the codec and on `Flow`, so it is named and not imported.
        row_shape: of one of the user's rows.
        shape: of one row of x.
        context: how many values condition a row.
        given: the named columns of the context.
        support: the range of each of a row's values.
        discrete: whether some values have probabilities, and so no gradient.
        precision: of x and z, if it is not the flow's.
        noisy: whether training adds noise.
        circular: whether a row may have several x, whose densities add up. See `windings`.
        boxed: the share of a row's values that lie anywhere between two bounds, or on a circle.
    """

    medium: str
    questions = ""
    given: list[Any]
    support: constraints.Constraint = constraints.real
    discrete = noisy = circular = False
    boxed = 0.0
    precision: torch.dtype | None = None

    def __init__(self, row_shape: Shape, shape: Shape, context_coder: ContextCoder) -> None:
        super().__init__()
        self.row_shape, self.shape = row_shape, shape
        self.context_coder, self.context = context_coder, context_coder.width

    @property
    def lower_bound(self) -> bool:
        """Whether a log-probability is only a lower bound."""
        return self.discrete

    def describe(self) -> dict[str, Any]:
        """The JSON from which its medium makes this codec again."""
        raise NotImplementedError

    def check(self, data: Any) -> Tensor:
        """Whatever the user passed as a tensor (..., *row_shape), or an error that says why not."""
        raise NotImplementedError

    def initialize(self, rows: Tensor, context: Tensor | None) -> None:
        if context is not None:
            self.context_coder.initialize(context)

    def fill_in(self, box: Box) -> None:
        """Once fitted: tell a first layer of the bounds that x has opened."""

    def encode(self, rows: Tensor, noise: Noise = None) -> tuple[Tensor, Tensor]:
        """x, and what to add to its log-density to get that of the rows.

        A row that cannot occur has an infinite x, and one with an unknown value a NaN.
        """
        raise NotImplementedError

    def windings(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Every x of `circular` rows, with its correction and the number of its row."""
        raise NotImplementedError

    def wrapped(self, rows: Tensor) -> Tensor:
        """The rows with each circular value inside its period."""
        return rows

    def decode(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def rounded(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        """Decoded rows in the flow's precision, where that can hold them."""
        return rows

    def frame(self, rows: Tensor, context: Tensor | None) -> Any:
        """Flat rows and their context as a DataFrame."""
        raise FlowzooError(NO_COLUMNS)

    def smooth(self) -> "Codec":
        """A codec whose x is about normal: this one, or an unfitted one for the same data."""
        return self

    def log_steps(self, rows: Tensor) -> Tensor | float:
        """What turns a log-density of the `smooth` codec's into this one's units."""
        return 0.0

    def polished(self, rows: Tensor) -> Tensor:
        """Decoded rows in the form that the data had."""
        return rows

    def unfit(self, rows: Tensor, context: Tensor | None) -> Tensor | None:
        """Which samples to draw again, since they are wild or break a rule."""
        return None

    def out_of_reach(self, rows: Tensor) -> str | None:
        """Why a model with this codec could not learn to sample such rows, if it could not."""
        return None

    def tamed(self, rows: Tensor) -> Tensor:
        """Training rows, with any wild value pulled in so that it cannot spoil the fit."""
        return rows

    def faults(self, rows: Tensor, context: Tensor | None) -> list[Fault]:
        """The reasons, as far as they are the codec's, why rows have no finite score."""
        return []

    def broken_rules(self, rows: Tensor, context: Tensor | None) -> list[Fault]:
        """For each rule that all training rows keep: its words, and which of these break it."""
        return []

    def outliers(self, flow: Any, data: Any, context: Any, explain: bool) -> Any:
        """The DataFrame of `Flow.outliers`."""
        raise NotImplementedError

    def summary(self) -> list[tuple[str, str, str]]:
        """The name, kind and details of each column."""
        return []

    def other_units(self, log_prob: float) -> dict[str, float]:
        """A mean score in the other units that are usual for such data."""
        return {}

    def random_rows(self, count: int, spread: float) -> Tensor:
        """Valid rows for checks, about `spread` standard deviations out."""
        return self.decode(torch.randn(count, *self.shape, dtype=torch.float64) * spread)
