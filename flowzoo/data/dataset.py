"""The contract of a named data set."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor


@dataclass
class Splits:
    """Rows of a table, (rows, columns), or uint8 images, (rows, channels, height, width).

    Without `val`, training holds out a share of `train`.
    """

    train: Tensor
    val: Tensor | None = None
    test: Tensor | None = None
    columns: list[str] | None = None

    @property
    def held_out(self) -> Tensor:
        """The test rows, or else the validation rows."""
        rows = self.val if self.test is None else self.test
        assert rows is not None
        return rows


class Dataset:
    """A named data set. The arguments of its constructor, which does no work, are its options."""

    images = False

    def load(self, root: Path) -> Splits:
        """The data. Files lie under `root`, and may be downloaded there."""
        raise NotImplementedError

    def log_prob(self, rows: Tensor) -> Tensor | None:
        """The true log-density of float64 rows, where it is known."""
        return None
