"""What the known cells of a row leave of a flow's density, in the coordinates of `SpreadCodec`."""

import copy
import math
from typing import cast

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from flowzoo.flow.flow import Flow
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.questions.query import Query

END = 1e-9  # of a discrete value's noise
NARROW = 0.01  # the density hardly changes over a shorter stretch, so its middle stands for it
STRAIGHT = 4.0


def tamed(x: Tensor) -> Tensor:
    """x, or its logarithm far out, where a Gaussian could not follow it."""
    inside = x.clamp(-STRAIGHT, STRAIGHT)
    return inside + (x - inside).abs().log1p().copysign(x)


class Boxes:
    """A known number fixes its coordinate of x, and a known discrete value leaves it a stretch.

    The coordinates that are left are `free`. Each becomes a value on the whole line: `tamed` if it
    is `open`, and else about standard normal. Points of such values are (rows, n, k), so the rows
    that are taken together must have equally many.
    """

    def __init__(self, flow: Flow, query: Query) -> None:
        codec = cast(SpreadCodec, flow.codec)
        self.flow, self.context, cells = flow, query.context, codec.cells.sort(query.rows)
        noise = query.rows.new_ones(len(query), flow.features)
        (low, _), (middle, log_slope), (high, _) = (
            codec.place(cells, noise * share, codec.unit, other=query.other)
            for share in (END, 0.5, 1 - END)
        )
        coordinates = torch.arange(flow.features, device=noise.device)
        unknown = query.hidden[:, codec.owners] | middle.isnan()
        # The state of an empty cell comes last, so a cell with a value lies below its stretch.
        optional = query.hidden.new_tensor([codec.columns[i].missing for i in codec.owners])
        present = query.needed[:, codec.owners] & optional & (coordinates < codec.groups[0])
        self.open = unknown & ~present
        self.high = low.where(present, high).masked_fill(self.open, math.inf)
        self.low = low.masked_fill(unknown, -math.inf)
        self.middle = ndtri(ndtr(self.high) / 2).where(unknown, middle)
        self.free = self.high - self.low > NARROW
        self.log_slope = log_slope.masked_fill(self.free, 0).sum(1) + codec.beyond(cells)
        # A level's coordinate is about standard normal, and a whole number's is level in its step.
        levels = coordinates < sum(codec.groups[:2])
        self.normal = levels & (ndtr(self.high) - ndtr(self.low) > END)

    def __len__(self) -> int:
        return len(self.free)

    def __getitem__(self, rows: Tensor) -> "Boxes":
        some = copy.copy(self)
        vars(some).update({k: v[rows] for k, v in vars(self).items() if isinstance(v, Tensor)})
        return some

    @property
    def places(self) -> Tensor:
        """Of each row's free coordinates, (rows, k)."""
        return self.free.nonzero()[:, 1].view(len(self), -1)

    def x(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Whole rows of x, (rows, n, features), and log |det ∂x/∂points|."""
        places = self.places
        open_, normal, low, high = (
            part.gather(1, places)[:, None]
            for part in (self.open, self.normal, self.low, self.high)
        )
        inside = points.clamp(-STRAIGHT, STRAIGHT)
        log_slope = (points - inside).abs()
        free = inside + log_slope.expm1().copysign(points)
        if not open_.all():
            low, high = (ndtr(end).where(normal, end) for end in (low, high))
            within = torch.lerp(low, high, ndtr(points).clamp(END, 1 - END))
            within = ndtri(within).where(normal, within)
            bent = within.square().where(normal, -math.log(math.tau)) - points.square()
            free, log_slope = (
                free.where(open_, within),
                log_slope.where(open_, (high - low).log() + bent / 2),
            )
        x = self.middle[:, None].expand(-1, points.shape[1], -1)
        return x.scatter(2, places[:, None].expand_as(free), free), log_slope.sum(2)

    def log_prob(self, points: Tensor) -> Tensor:
        """(rows, n). Its integral over the points is the probability of the row's known cells."""
        flow, (x, log_slope) = self.flow, self.x(points)
        owners = torch.arange(len(self), device=x.device).repeat_interleave(points.shape[1])
        parts = zip(
            x.flatten(0, 1).split(flow.chunk_rows), owners.split(flow.chunk_rows), strict=True
        )
        density = [
            flow.density(part.to(flow.dtype), None if self.context is None else self.context[rows])
            for part, rows in parts
        ]
        log_prob = torch.cat(density).view_as(log_slope) + log_slope + self.log_slope[:, None]
        return log_prob.where(log_prob.isfinite(), -math.inf)
