"""Where held-out rows fall among a conditional model's samples for their given values.

If the model is right, a row is one more of those samples, so its rank among them is uniform: in
each column (Talts et al. 2018), and by density, which tests the likeliest regions' coverage.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.flow.flow import Flow
from flowzoo.report.rows import Estimate, by_weight, effective_count, identities
from flowzoo.report.verdicts import COVERAGE_SLACK, Mark, Verdict, judge

DRAWS, MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 49, 2000, 200, 1 << 20
LEVELS = (0.5, 0.9)
MOST_GAP, FALSE_ALARMS = 0.1, 0.002
NOT_MODELLED, NOT_FREE = ("given", "identifier"), ("constant", "copy")
WORSE: list[Mark] = ["good", "unsure", "watch"]


class Ranks(NamedTuple):
    """Each rank is a share from 0 to 1, with ties broken at random.

    Attributes:
        columns: for each column, the share of the samples below each row.
        joint: the share of the samples that are likelier than each row.
        rows: how many independent rows these amount to.
    """

    columns: dict[str, Tensor]
    joint: Tensor
    rows: float

    def coverage(self, level: float) -> float:
        """The share of rows in the likeliest region that should hold `level` of them."""
        return float((self.joint < level).double().mean())

    def gaps(self) -> dict[str, float]:
        """For each column, the most by which a quantile or a central interval misses its share."""
        return {
            name: max(_gap(ranks), _gap((2 * ranks - 1).abs()))
            for name, ranks in self.columns.items()
        }

    def figures(self) -> dict[str, Any]:
        """What metrics.json holds."""
        coverage = {f"{level:g}": self.coverage(level) for level in LEVELS}
        return {"joint_coverage": coverage, "rank_gaps": self.gaps()}

    def verdicts(self) -> dict[str, Verdict]:
        return {"joint_coverage": _on_coverage(self), "ranks": _on_columns(self)}


@torch.no_grad()
def rank(flow: Flow, held: Rows) -> Ranks | None:
    """None, unless the model is conditional and has several columns that vary on their own."""
    modelled = [line for line in flow.codec.summary() if line[1] not in NOT_MODELLED]
    free = {name: i for i, (name, kind, _) in enumerate(modelled) if kind not in NOT_FREE}
    if held.context is None or len(free) < 2:
        return None
    rows = by_weight(held, min(MOST_ROWS, max(FEWEST_ROWS, MOST_CELLS // DRAWS // len(modelled))))
    assert rows.context is not None
    samples = flow.sample(DRAWS, rows.context).cpu()
    narrow = min(samples.dtype, rows.values.dtype, key=lambda dtype: dtype.itemsize)
    values = flow.codec.wrapped(rows.values)
    each = _shares(samples.to(narrow), values.to(narrow))
    scores = (flow.log_prob(x, rows.context).cpu() for x in (samples, values.to(samples.dtype)))
    repeats = identities(torch.cat([values.double(), rows.context.double()], 1)).bincount()
    # Discrete rows repeat by chance, but weighted ones because they were taken again.
    count = len(rows) if held.weight is None else effective_count(repeats.double())
    return Ranks({name: each[:, i] for name, i in free.items()}, 1 - _shares(*scores), count)


def _shares(samples: Tensor, truth: Tensor) -> Tensor:
    """An empty cell counts as the lowest value."""
    samples, truth = (part.masked_fill(part.isnan(), -math.inf) for part in (samples, truth))
    below, tied = (samples < truth).sum(0), (samples == truth).sum(0)
    return (below + torch.rand(truth.shape) * (tied + 1)) / (len(samples) + 1)


def _gap(shares: Tensor) -> float:
    """Kolmogorov's distance from the uniform distribution."""
    even = (torch.arange(len(shares)) + 0.5) / len(shares)
    return float((shares.sort().values - even).abs().max()) + 0.5 / len(shares)


def _on_coverage(found: Ranks) -> Verdict:
    marks, told = {}, []
    for level in LEVELS:
        held = found.coverage(level)
        error = math.sqrt(level * (1 - level) / found.rows) + 0.5 / found.rows
        marks[level] = judge(Estimate(abs(held - level), error), 0, COVERAGE_SLACK[level])
        told.append(f"{held:.1%} ± {error:.1%} in its {level:.0%} region")
    worst = max(LEVELS, key=lambda level: WORSE.index(marks[level]))
    fault = "over-confident" if found.coverage(worst) < worst else "too cautious"
    claim = {
        "good": "The model's likeliest regions hold their share of held-out rows",
        "watch": f"The model is {fault} about held-out rows",
        "unsure": "It is not clear whether the likeliest regions hold their share of held-out rows",
    }[marks[worst]]
    return Verdict(marks[worst], f"{claim}: {', and '.join(told)}.")


def _on_columns(found: Ranks) -> Verdict:
    gaps, error = found.gaps(), 0.5 / math.sqrt(found.rows)
    worst = max(gaps, key=lambda name: gaps[name])
    # The largest of many gaps is large by chance. This bound is Dvoretzky, Kiefer and Wolfowitz's.
    by_chance = error * math.sqrt(2 * math.log(4 * len(gaps) / FALSE_ALARMS))
    mark = judge(Estimate(gaps[worst], error), 0, MOST_GAP)
    mark = "unsure" if mark == "watch" and gaps[worst] < by_chance else mark
    claim = {
        "good": "In each column, held-out values rank evenly among their samples",
        "watch": "Held-out values do not rank evenly among their samples",
        "unsure": "It is not clear whether held-out values rank evenly among their samples",
    }[mark]
    figure = f"{gaps[worst]:.1%} ± {error:.1%}"
    return Verdict(mark, f"{claim}. The worst interval, of {worst[:40]!r}, is off by {figure}.")
