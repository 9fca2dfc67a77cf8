"""The base of data sets that are drawn, not read."""

from pathlib import Path
from typing import Annotated

import torch
from torch import Tensor

from flowzoo import Dataset, Range, Splits

Rows = Annotated[int, Range(2, 100_000_000)]


class Generated(Dataset):
    """`rows` training rows, and `held_out` each for validation and test, fixed by `seed`."""

    def __init__(
        self, rows: Rows = 10_000, held_out: Rows = 5_000, seed: Annotated[int, Range(0, 1e9)] = 0
    ) -> None:
        self.rows, self.held_out, self.seed = rows, held_out, seed

    def draw(self, count: int) -> Tensor:
        raise NotImplementedError

    def load(self, root: Path) -> Splits:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)
            test, val, train = (
                self.draw(count).double() for count in (self.held_out, self.held_out, self.rows)
            )
        return Splits(train, val, test)
