"""All that the report measures of a trained flow, with its verdicts."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from flowzoo.data.dataset import Rows, RunData
from flowzoo.flow.flow import Flow
from flowzoo.report import checks, verdicts
from flowzoo.report.predictions import Predictions, check_predictions
from flowzoo.report.ranks import Ranks, rank
from flowzoo.report.rows import at_random, effective_count, merged, weights
from flowzoo.report.samples import Findings, check_samples

MOST_SCORED, MOST_FITTED, MOST_FITTED_CELLS = 50_000, 50_000, 1 << 25
MOST_TRIED, MOST_TRIED_CELLS = 10_000, 1 << 23
MOST_CALIBRATED, MOST_CALIBRATED_CELLS, ROUND_TRIP_ROWS = 2000, 1 << 20, 64


class Assessment(NamedTuple):
    """`scores` are those of the `held` rows. `baseline` and `calibration` come from `checks`."""

    held: Rows
    scores: Tensor
    baseline: dict[str, Any] | None
    calibration: dict[str, Any]
    findings: Findings
    verdicts: dict[str, verdicts.Verdict]
    predictions: Predictions | None
    ranks: Ranks | None

    def summary(self) -> dict[str, Any]:
        """The `report` of metrics.json."""
        found = self.findings
        figures = {
            "detector_auc": found.detection.auc,
            "broken_rules": found.rules.broken if found.rules else None,
            "beyond_range": found.ranges[0].share if found.ranges else None,
            "nearer_to_training": found.nearness.nearer,
            "copies": found.nearness.copies,
        }
        summary: dict[str, Any] = self.ranks.figures() if self.ranks else {}
        summary |= self.predictions.summary() if self.predictions else {}
        for name, figure in figures.items():
            summary |= {name: figure.value, f"{name}_stderr": figure.error} if figure else {}
        return summary | {
            "detector_columns": list(found.detection.blamed),
            "verdicts": {name: verdict.mark for name, verdict in self.verdicts.items()},
            "messages": {name: verdict.text for name, verdict in self.verdicts.items()},
        }


@torch.no_grad()
def assess(flow: Flow, data: RunData, metrics: dict[str, Any]) -> Assessment:
    held = data.held_out[:MOST_SCORED]
    scores = flow.log_prob(held.values, held.context)
    counts = scores.isfinite() if held.weight is None else scores.isfinite() & (held.weight > 0)
    usable = held[counts] if counts.sum() >= 2 else data.val
    findings = check_samples(flow, data.train, usable)

    fitted = at_random(data.train, min(MOST_FITTED, MOST_FITTED_CELLS // flow.features))
    tried = merged(at_random(usable, min(MOST_TRIED, MOST_TRIED_CELLS // flow.features)), fitted)
    baseline = checks.against_gaussian(flow, fitted, tried)
    few = tried[: min(MOST_CALIBRATED, MOST_CALIBRATED_CELLS // flow.features)]
    calibration = checks.calibration(flow, few)
    found = verdicts.on_samples(findings) | {
        "likelihood": verdicts.likelihood(baseline, effective_count(weights(tried))),
        "training": verdicts.training(metrics),
        "calibration": verdicts.calibration(calibration["coverage"], calibration["rows"]),
        "round_trip": verdicts.round_trip(checks.round_trip_error(flow, tried[:ROUND_TRIP_ROWS])),
    }
    if predictions := check_predictions(flow, data.train, usable):
        found = predictions.judged() | found
    if ranks := rank(flow, usable):
        found |= ranks.verdicts()
    return Assessment(held, scores, baseline, calibration, findings, found, predictions, ranks)
