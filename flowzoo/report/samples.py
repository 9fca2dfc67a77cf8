"""Drawing samples as a user gets them, and putting them through every check against real rows."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.flow.flow import Flow
from flowzoo.media import medium
from flowzoo.report.detector import Contest, Detection, detect
from flowzoo.report.nearness import Nearness, nearness
from flowzoo.report.ranges import Beyond, Wild, ranges
from flowzoo.report.rows import (
    Estimate,
    at_random,
    by_weight,
    effective_count,
    joined,
    merged,
    share,
    weights,
)

FAST_CHUNK, SLOW_MODELS_ROWS = 1000, 2000
MOST_TRAINING_ROWS, MOST_HELD_ROWS, MOST_CELLS = 30_000, 6000, 1 << 23
MOST_LEARNED, MOST_TRIED, MOST_COMPARED = 4000, 3000, 3000
SAMPLES_PER_ROW = 4  # a small table's detector gains from more samples than rows


class Rules(NamedTuple):
    """The share of samples that break any rule, and each rule's words with its own share."""

    broken: Estimate
    each: list[tuple[str, float]]


class Findings(NamedTuple):
    """`shown` are training rows, and `samples` were drawn for their given values."""

    shown: Rows
    samples: Rows
    detection: Detection
    nearness: Nearness
    rules: Rules | None
    ranges: tuple[Beyond, Wild] | None


@torch.no_grad()
def check_samples(flow: Flow, train: Rows, held: Rows) -> Findings:
    kind = medium(flow.codec.medium)
    count = kind.REPORT_ROWS
    count = count if flow.chunk_rows > FAST_CHUNK else min(count, SLOW_MODELS_ROWS)
    most = MOST_CELLS // (math.prod(flow.codec.row_shape) + flow.codec.context)
    count = min(count, most)

    def values(rows: Rows) -> Tensor:
        return kind.features(flow, rows).values

    shown = by_weight(train, count)
    train = at_random(train, min(most, MOST_TRAINING_ROWS))
    held = at_random(held, min(most, MOST_HELD_ROWS))
    samples, real = _samples(flow, shown, count), joined(train, held)
    drawn, columns = kind.features(flow, samples)

    learned, tried = values(shown[:MOST_LEARNED]), merged(held, train)
    if tried.context is not None:  # each needs a sample for its given values
        tried = tried[: min(count, MOST_TRIED)]
    others = _samples(flow, tried, min(count, MOST_TRIED, SAMPLES_PER_ROW * len(tried)))
    detection = detect(
        columns,
        Contest(learned, drawn[: min(MOST_LEARNED, SAMPLES_PER_ROW * len(learned))]),
        Contest(values(tried), values(others)),
        Contest(weights(tried), weights(others)),
    )

    compared = drawn[:MOST_COMPARED]
    if real.context is not None:  # given values from one side would draw the samples to it
        compared = values(_samples(flow, at_random(real, len(compared)), len(compared)))
    known = values(real)
    near = nearness(columns, known[: len(train)], known[len(train) :], compared)

    rows = effective_count(weights(merged(train, held))) + effective_count(weights(tried))
    found = ranges(columns, known, drawn, rows)
    return Findings(shown, samples, detection, near, _rules(flow, samples), found)


def _samples(flow: Flow, rows: Rows, count: int) -> Rows:
    """New rows for the given values of `rows`, and then with their weights.

    They get the precision of `rows`, lest float32's 0.1 be told from float64's.
    """
    if rows.context is None:
        return Rows(flow.draw(count, None).to(rows.values.dtype))
    like = rows[torch.arange(count) % len(rows)]
    return Rows(flow.draw((), like.context).to(rows.values.dtype), like.context, like.weight)


def _rules(flow: Flow, samples: Rows) -> Rules | None:
    if not (faults := flow.codec.broken_rules(samples.values, samples.context)):
        return None
    each = [(fault.reason, share(fault.rows).value) for fault in faults]
    broken = share(torch.stack([fault.rows for fault in faults]).any(0))
    return Rules(broken, sorted(each, key=lambda rule: -rule[1]))
