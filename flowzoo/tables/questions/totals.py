"""Answers for rows in which a total is known, and several of its parts are not."""

import torch
from torch import Tensor

from flowzoo.tables.questions.engine import CELLS_AT_ONCE, Engine, blocks
from flowzoo.tables.questions.query import Query

TRIED_FOR_EACH, FEWEST_KEPT, MOST_KEPT = 16, 64, 1000
FARTHEST_SURE = 0.5  # the usual miss of the kept draws, in the spread of the totals
RIDGE = 1e-9


class Totals(Engine):
    """Of many draws that ignore the totals, the nearest are kept, and moved the rest of the way.

    The move is by linear regression on the totals (Beaumont, Zhang and Balding 2002).
    """

    def __init__(self, inner: Engine) -> None:
        super().__init__(inner.flow)
        self.inner, cells = inner, self.table.cells
        columns = torch.arange(len(cells.columns), device=cells.terms.device)
        self.is_total = torch.isin(columns, columns.new_tensor(cells.copies))

    def draws(self, query: Query, count: int) -> tuple[Tensor, Tensor]:
        runs, kept = -(-count // MOST_KEPT), min(max(count, FEWEST_KEPT), MOST_KEPT)
        each = query[self.everywhere(query).repeat_interleave(runs)]
        size = CELLS_AT_ONCE // (kept * TRIED_FOR_EACH * query.rows.shape[1])
        parts = [self._near(each[places], kept) for places in blocks(self.everywhere(each), size)]
        values, sure = (torch.cat(part) for part in zip(*parts, strict=True))
        return values.view(len(query), runs * kept, -1)[:, :count], sure.view(-1, runs).all(1)

    def _near(self, query: Query, count: int) -> tuple[Tensor, Tensor]:
        cells = self.table.cells
        tried, sure = self.inner.draws(query.hiding(self.is_total), count * TRIED_FOR_EACH)
        misses = (tried - query.rows[:, None])[..., cells.copies].nan_to_num()
        misses = misses / misses.std(1, keepdim=True).clamp(min=RIDGE)
        distances, nearest = misses.norm(dim=2).topk(2 * count, largest=False)
        values, misses = (part.take_along_dim(nearest[..., None], 1) for part in (tried, misses))
        centred = misses - misses.mean(1, keepdim=True)
        scatter = centred.mT @ centred + RIDGE * torch.eye(len(cells.copies)).to(centred)
        slopes = torch.linalg.solve(scatter, centred.mT @ values.nan_to_num())
        parts = query.hidden & (cells.terms != 0).any(1)
        moved = (values - misses @ slopes).where(parts[:, None], values)
        moved = self.completed(query, self._exact(query, moved))
        flat = moved.flatten(0, 1)
        wrong = cells.sort(flat).outside.any(1).view_as(distances) | self.unfit(query, moved)
        # The nearest that are right, in random order.
        chosen = (distances + wrong * (1 + distances[:, -1:])).argsort(1)[:, :count]
        chosen = chosen[:, torch.randperm(count, device=chosen.device)]
        sure &= (distances.gather(1, chosen).median(1).values < FARTHEST_SURE) & ~wrong.gather(
            1, chosen
        ).any(1)
        return moved.take_along_dim(chosen[..., None], 1), sure

    def _exact(self, query: Query, values: Tensor) -> Tensor:
        """The parts on their steps, with the last hidden one of each total making up the rest."""
        cells, flat = self.table.cells, values.flatten(0, 1)
        flat = self.table.forms.on_steps(
            flat.round().where(cells.whole & (cells.terms != 0).any(1), flat)
        )
        values = flat.view_as(values).where(query.hidden[:, None], query.rows[:, None])
        for weights, total in zip(cells.terms.T, cells.copies, strict=True):
            parts = query.hidden & (weights != 0) & ~query.rows[:, total, None].isnan()
            last = parts & (parts.cumsum(1) == parts.sum(1, keepdim=True))
            values = values.masked_fill(last[:, None], torch.nan)
            values = cells.solve_copies(values.flatten(0, 1)).view_as(values)
        return values

    def centres(self, query: Query) -> tuple[Tensor, Tensor]:
        """The medians of the parts need not add up, so this is the draw nearest to them."""
        rows, all_sure = query.rows.clone(), query.hidden.new_ones(len(query))
        parts = (self.table.cells.terms != 0).any(1)
        for places, values, _, sure in self.particles(query, FEWEST_KEPT * 2):
            offsets = values - values.median(1, keepdim=True).values
            distances = (offsets / values.std(1, keepdim=True))[..., parts].nan_to_num().norm(dim=2)
            middle = values.take_along_dim(distances.argmin(1)[:, None, None], 1)[:, 0]
            some = query[places]
            some.rows, some.hidden = middle.where(parts, some.rows), some.hidden & ~parts
            some.needed = some.needed & some.hidden
            rows[places], others_sure = self.inner.centres(some)
            all_sure[places] = sure & others_sure
        return rows, all_sure
