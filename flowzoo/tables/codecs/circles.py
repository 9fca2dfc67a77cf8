"""Circular columns, unrolled onto a stretch of the line that is a little longer than a period.

The two ends of that stretch overlap on the circle, so a value there has two places. Training draws
one of them, with chances that fade smoothly to zero at each end. The density on the circle is the
sum over a value's places: it has mass one, and no jump anywhere.
"""

import torch
from torch import Tensor

from flowzoo.flow.precision import KeepsPrecision
from flowzoo.tables.columns import Column

FADING = 0.85  # of the overlap. In the rest, training puts nothing
FINE_NOISE = 256  # the noise's later digits choose the place, and leave it its other use
MOST_SUMMED = 10  # of one row's values in an overlap. Any more count with one place


class Circles(KeepsPrecision):
    """Has no fitted state. A circular column's `low` and `high` are the ends of its stretch.

    Each method takes float64 rows of all the `columns`, and leaves the other columns as they are.
    """

    index: Tensor
    start: Tensor
    period: Tensor
    cut: Tensor
    reach: Tensor

    def __init__(self, columns: list[Column]) -> None:
        super().__init__()
        index = [i for i, column in enumerate(columns) if column.period]
        self.count = len(index)
        self.register_buffer("index", torch.tensor(index, dtype=torch.long), persistent=False)
        circular = [columns[i] for i in index]
        table = [[*c.period, c.low, c.high, c.step] for c in circular]
        start, end, low, high, step = torch.tensor(table, dtype=torch.float64).view(-1, 5).T
        reach = (high - low + step - (end - start)) / 2
        vectors = {
            "start": start - step / 2,
            "period": end - start,
            "cut": low - step / 2 + reach,  # the middle of the overlap
            "reach": reach,  # from there to its ends
        }
        for name, vector in vectors.items():
            self.register_buffer(name, vector.clone(), persistent=False)

    def _from(self, first: Tensor, rows: Tensor) -> Tensor:
        if not self.count:
            return rows
        values = rows[..., self.index]
        turns = ((values.detach() - first) / self.period).floor().nan_to_num(0, 0, 0)
        return rows.index_copy(-1, self.index, (values - turns * self.period).to(rows.dtype))

    def wrapped(self, rows: Tensor) -> Tensor:
        """Each value within the period that the user knows."""
        return self._from(self.start, rows)

    def main(self, rows: Tensor) -> Tensor:
        """Each value at the likelier of its places."""
        return self._from(self.cut, rows)

    def _past_cut(self, main: Tensor) -> Tensor:
        """How far each value lies after the cut, or before it if negative."""
        half = self.period / 2
        return (main.detach()[:, self.index] - self.cut + half) % self.period - half

    def unrolled(self, rows: Tensor, noise: Tensor, other: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each value at a place that its noise draws, and the logarithm of that place's chance.

        Or else `other` says which values take their other place, (rows, circular columns).
        """
        log_chance = torch.zeros_like(rows)
        if not self.count:
            return rows, log_chance
        past = self._past_cut(rows := self.main(rows)).nan_to_num(torch.inf)
        if other is None:
            angle = (past.abs() / (FADING * self.reach)).clamp(max=1) * torch.pi / 2
            chance = (1 - angle.sin()) / 2
            other = (noise[:, self.index] * FINE_NOISE + 0.5) % 1 < chance
            log_chance[:, self.index] = chance.where(other, 1 - chance).log()
        moves = self.period.where(past >= 0, -self.period) * other
        return rows.index_add(1, self.index, moves), log_chance

    def places(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """For each way to unroll a row: which row it is, and `other` for `unrolled`."""
        twice = self._past_cut(self.main(rows)).abs() < self.reach
        twice &= twice.cumsum(1) <= MOST_SUMMED
        ways = 2 ** twice.sum(1)
        owner = torch.repeat_interleave(ways)
        way = torch.arange(len(owner), device=rows.device) - (ways.cumsum(0) - ways)[owner]
        bit = (twice.cumsum(1) - 1).clamp(min=0)[owner]
        return owner, twice[owner] & ((way[:, None] >> bit) % 2 == 1)
