"""The contract of a named data set, and the rows that a run holds."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from flowzoo.flow.codec import Codec


@dataclass
class Splits:
    """Rows of a table, (rows, columns), or uint8 images, (rows, channels, height, width).

    Args:
        train: the training rows.
        val: the validation rows. Without them, training holds out a share of `train`.
        test: the test rows. Without them there is no test figure.
        columns: the names of a table's columns.
        labels: the class of each image, under the name of its split, such as "train".
    """

    train: Tensor
    val: Tensor | None = None
    test: Tensor | None = None
    columns: list[str] | None = None
    labels: dict[str, Tensor] = field(default_factory=dict)


class Dataset:
    """A named data set. The arguments of its constructor, which does no work, are its options."""

    images = False
    credit = ""
    """Whose data they are. A zoo entry repeats it."""

    def load(self, root: Path) -> Splits:
        """The data. Files lie under `root`, and may be downloaded there."""
        raise NotImplementedError

    def log_prob(self, rows: Tensor) -> Tensor | None:
        """The true log-density of float64 rows, where it is known."""
        return None


@dataclass
class Rows:
    """Rows as a codec takes them, with what belongs to each. `number` is its row in its file."""

    values: Tensor
    context: Tensor | None = None
    weight: Tensor | None = None
    number: Tensor | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Tensor | slice) -> "Rows":
        others = (self.context, self.weight, self.number)
        return Rows(self.values[index], *(None if part is None else part[index] for part in others))


@dataclass
class RunData:
    """All that a run reads. `left_out` gives the reason for each column that is not modelled."""

    codec: Codec
    train: Rows
    val: Rows
    test: Rows | None = None
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def held_out(self) -> Rows:
        return self.val if self.test is None else self.test

    def unmodelled(self) -> list[tuple[str, str, str]]:
        """The columns that are left out, as lines for `Codec.summary`."""
        return [(name, "left out", str(reason)) for name, reason in self.left_out.items()]
