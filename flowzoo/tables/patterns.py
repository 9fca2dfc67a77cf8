"""Whether given columns are repeated observations, a series, or neither.

Both tests set statistics of the real rows beside those of rows whose observations were shuffled.
"""

import math

import torch
from torch import Tensor

from flowzoo.flow.codec import Pattern

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 1000, 10_000, 1 << 21
MOST_VALUES = 8  # of one observation
MOST_TARGETS, WAVES = 32, 6
FALSE_ALARMS = 1e-3  # the share of true sets that chance may hide
SHORTEST_SERIES, MOST_SCALE_STEP, SERIES_ERRORS = 48, 2.0, 10


def find_pattern(rows: Tensor, context: Tensor) -> Pattern:
    """`rows` are the modelled values, and `context` is finite."""
    width = context.shape[1]
    every = math.ceil(len(rows) / min(max(MOST_CELLS // width, FEWEST_ROWS), MOST_ROWS))
    probes, context = _probes(rows[::every]), context[::every].double()
    sizes = [size for size in range(1, min(MOST_VALUES, width // 2) + 1) if not width % size]
    for size in sizes:
        if _is_set(context.unflatten(1, (-1, size)), probes):
            return Pattern("set", size)
    for size in sizes:
        if width >= SHORTEST_SERIES * size and _is_series(context.unflatten(1, (-1, size)), probes):
            return Pattern("series", size)
    return Pattern()


def _probes(rows: Tensor) -> Tensor:
    """A constant, and waves in the rank of each modelled column."""
    ranks = (rows[:, :MOST_TARGETS].argsort(dim=0, stable=True).argsort(0) + 0.5) / len(rows)
    waves = [(k * math.pi * ranks).cos() for k in range(1, WAVES + 1)]
    return torch.cat([torch.ones_like(ranks[:, :1]), *waves], 1)


def _squashed(values: Tensor) -> Tensor:
    """Centred and scaled by the medians along the first axis, and then bounded."""
    some = values[:: math.ceil(len(values) / MOST_ROWS) | 1]
    center = some.median(0).values
    distance = (some - center).abs()
    scale = distance.masked_fill(distance == 0, torch.nan).nanmedian(0).values.nan_to_num(1)
    return ((values - center) / scale).atan().float()


def _shuffled(observations: Tensor) -> Tensor:
    order = torch.rand(observations.shape[:2], generator=torch.Generator().manual_seed(0))
    return observations.take_along_dim(order.argsort(1)[..., None].to(observations.device), 1)


def _errors(change: Tensor, probes: Tensor) -> Tensor:
    """How many standard errors the mean of each product with a probe lies from zero."""
    change = change.flatten(1)
    return (probes.T @ change).abs() / (probes.T.square() @ change.square()).sqrt().clamp(min=1e-9)


def _statistics(x: Tensor) -> Tensor:
    """Of each observation, alone and with the next; and their means over the row."""
    following = x.roll(1, 1)
    each = [x, x.abs(), x * x.roll(1, 2), (x - following).abs(), x * following.roll(1, 2)]
    return torch.cat([whole := torch.cat(each, 2), whole[:, 1:].mean(1, keepdim=True)], 1)


def _is_set(observations: Tensor, probes: Tensor) -> bool:
    """Whether shuffling changes nothing, in the observations or in how they go with the rows."""
    x = _squashed(observations.flatten(0, 1)).view_as(observations)
    change = _statistics(x) - _statistics(_shuffled(x))
    limit = math.sqrt(2 * math.log(2 * probes.shape[1] * change[0].numel() / FALSE_ALARMS))
    return all(_errors(change, some).max() < limit for some in (probes[:, :1], probes))


def _is_series(steps: Tensor, probes: Tensor) -> bool:
    """Whether neighbours are on one scale, and tied more closely than other pairs all along."""
    spread = steps.std(0).log()
    if not spread.diff(dim=0).abs().nan_to_num(math.inf).quantile(0.95) < math.log(MOST_SCALE_STEP):
        return False
    x = _squashed(steps)
    change = x.diff(dim=1).abs() - _shuffled(x).diff(dim=1).abs()
    halves = torch.stack([part.mean((1, 2)) for part in change.tensor_split(2, 1)], 1)
    return bool(_errors(halves, probes).amax(0).min() > SERIES_ERRORS)
