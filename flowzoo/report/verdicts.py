"""The report's measurements as verdicts in plain words.

The words go to the terminal, metrics.json and W&B. They may name a column, but hold no value.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from flowzoo.report.detector import Detection
from flowzoo.report.nearness import Nearness
from flowzoo.report.ranges import Beyond, Wild
from flowzoo.report.rows import Estimate
from flowzoo.report.samples import Findings, Rules

Mark = Literal["good", "watch", "unsure"]

WATCH_ERRORS, GOOD_ERRORS = 3, 2
MOST_AUC, MOST_NEARER = 0.6, 0.6
MOST_COPIES, MOST_BROKEN, MOST_BEYOND = 0.02, 0.01, 0.02
COVERAGE_SLACK = {0.5: 0.06, 0.9: 0.04, 0.99: 0.015}
MOST_ROUND_TRIP = 1e-6
FEWEST_ROWS = 50  # from which trees can learn, or a range be known
FEWEST_HELD_ROWS = 20  # below which an error that is estimated from them is not to be trusted
MOST_NAMED, LONGEST_NAME = 5, 40


class Verdict(NamedTuple):
    mark: Mark
    text: str


def judge(figure: Estimate, ideal: float, limit: float, luck: float = 0) -> Mark:
    """Watch what is over the limit and clearly not ideal. Good is clearly under the limit.

    A figure better than ideal is chance, and does not make up for a large error.
    """
    if figure.value > max(limit, ideal + luck + WATCH_ERRORS * figure.error):
        return "watch"
    return "good" if max(figure.value, ideal) + GOOD_ERRORS * figure.error <= limit else "unsure"


def _percent(figure: Estimate) -> str:
    return f"{figure.value:z.1%} ± {figure.error:.1%}"


def _named(columns: Sequence[str]) -> str:
    """repr keeps a name's control characters from the terminal."""
    more = f" and {len(columns) - MOST_NAMED:,} more" if len(columns) > MOST_NAMED else ""
    return ", ".join(repr(name[:LONGEST_NAME]) for name in columns[:MOST_NAMED]) + more


def on_samples(found: Findings) -> dict[str, Verdict]:
    """A check that does not apply to these data has no verdict."""
    verdicts = {"detector": detector(found.detection)}
    if found.rules:
        verdicts["rules"] = rules(found.rules)
    if found.ranges:
        verdicts |= {"range": beyond(found.ranges[0]), "wild_values": wild(found.ranges[1])}
    near = found.nearness
    return verdicts | {"nearness": nearness(near), "copies": copies(near.copies)}


def detector(found: Detection) -> Verdict:
    mark = judge(found.auc, 0.5, MOST_AUC)
    if mark == "good" and found.learned_from < FEWEST_ROWS:
        mark = "unsure"
    claim = {
        "good": "Boosted trees can hardly tell samples from held-out rows",
        "watch": "Boosted trees can tell samples from held-out rows",
        "unsure": "It is not clear how well boosted trees can tell samples from held-out rows",
    }[mark]
    figure = f"AUC {found.auc.value:.3f} ± {found.auc.error:.3f}, where guessing gives 0.5"
    blame = f" They go by {_named(list(found.blamed))}." if found.blamed else ""
    return Verdict(mark, f"{claim}: {figure}.{blame}")


def rules(found: Rules) -> Verdict:
    broken = sum(part > 0 for _, part in found.each)
    text = (
        f"{_percent(found.broken)} of the samples break a rule that all training rows keep. "
        f"Rules broken: {broken:,} of {len(found.each):,}."
    )
    return Verdict(judge(found.broken, 0, MOST_BROKEN), text)


def beyond(found: Beyond) -> Verdict:
    mark = judge(found.share, 0, MOST_BEYOND, found.luck)
    if not found.share.value:
        return Verdict(mark, "No sample lies outside the data's range in any column.")
    luck = " The data may not show the whole range." if mark == "unsure" else ""
    return Verdict(
        mark,
        f"{_percent(found.share)} of the samples lie outside the data's range in "
        f"{_named([found.column])}, and no more in any other column.{luck}",
    )


def wild(found: Wild) -> Verdict:
    if found.rows < FEWEST_ROWS:
        return Verdict("unsure", "There are too few rows to say which values would be wild.")
    if not found.wild:
        return Verdict("good", f"None of {found.samples:,} samples holds a wild value.")
    doubt = "" if found.certain else " A very heavy tail could explain it."
    return Verdict(
        "watch" if found.certain else "unsure",
        f"A wild value, far beyond the data, is in {found.wild:,} of "
        f"{found.samples:,} samples: see {_named(found.columns)}.{doubt}",
    )


def nearness(found: Nearness) -> Verdict:
    mark = judge(found.nearer, 0.5, MOST_NEARER)
    if mark == "good" and found.new_rows < FEWEST_HELD_ROWS:
        mark = "unsure"
    claim = {
        "good": "Samples lie hardly nearer to training rows than to held-out rows",
        "watch": "Samples lie nearer to training rows than to held-out rows",
        "unsure": "It is not clear whether samples lie nearer to training than to held-out rows",
    }[mark]
    figure = f"With as many of each, {_percent(found.nearer)} are nearest to a training row"
    return Verdict(mark, f"{claim}. {figure}, where 50% is ideal.")


def copies(excess: Estimate) -> Verdict:
    text = f"Beyond chance, {_percent(excess)} of the samples are exact copies of training rows."
    return Verdict(judge(excess, 0, MOST_COPIES), text)


def likelihood(baseline: dict[str, Any] | None, rows: float) -> Verdict:
    if baseline is None:
        return Verdict("unsure", "There are too few rows for their size to fit a Gaussian to.")
    if rows < FEWEST_HELD_ROWS:
        return Verdict("unsure", "Too few rows are held out to compare the model with a Gaussian.")
    lead, error = baseline["lead"]["log_prob"], baseline["lead"]["stderr"]
    size = f"{abs(lead):.3f} ± {error:.3f} nats per row"
    if lead > GOOD_ERRORS * error:
        return Verdict("good", f"The model fits held-out rows better than a Gaussian, by {size}.")
    if lead < -WATCH_ERRORS * error:
        return Verdict("watch", f"The model fits held-out rows worse than a Gaussian, by {size}.")
    return Verdict("unsure", f"The model fits about as well as a Gaussian (apart by {size}).")


def training(metrics: dict[str, Any]) -> Verdict:
    kept, last = metrics["best_step"], metrics["steps"]
    if metrics["diverged_at_step"] is not None:
        advice = "Try a lower learning rate."
        return Verdict("watch", f"Training diverged, and went back to step {kept:,}. {advice}")
    if kept == 0:
        return Verdict("unsure", "Training brought no clear gain, so the model is as it started.")
    if kept < 0.9 * last:
        return Verdict("good", f"Validation stopped improving at step {kept:,}, which was kept.")
    return Verdict("good", f"Training ran {last:,} steps, and a longer run may gain a little.")


def _coverage(
    coverage: dict[float, float], rows: float, claims: dict[Mark, str], region: str
) -> Verdict:
    """The worst region decides, and its figure is the one that is told."""
    marks, errors = {}, {}
    for due, held in coverage.items():
        errors[due] = math.sqrt(due * (1 - due) / rows) + 0.5 / rows  # counts come in whole rows
        marks[due] = judge(Estimate(abs(held - due), errors[due]), 0, COVERAGE_SLACK[due])
    due = max(
        coverage,
        key=lambda p: (
            ["good", "unsure", "watch"].index(marks[p]),
            abs(coverage[p] - p) / errors[p],
        ),
    )
    figure = _percent(Estimate(coverage[due], errors[due]))
    text = f"The {region} that should hold {due:.0%} of held-out rows holds {figure}."
    return Verdict(marks[due], f"{claims[marks[due]]}. {text}")


def calibration(coverage: dict[float, float], rows: float) -> Verdict:
    claims: dict[Mark, str] = {
        "good": "The latent values follow the prior",
        "watch": "The latent values stray from the prior",
        "unsure": "It is not clear whether the latent values follow the prior",
    }
    return _coverage(coverage, rows, claims, "region")


def intervals(coverage: dict[float, float], rows: float) -> Verdict:
    claims: dict[Mark, str] = {
        "good": "The predicted intervals are as wide as they should be",
        "watch": "The predicted intervals are too narrow or too wide",
        "unsure": "It is not clear whether the predicted intervals are as wide as they should be",
    }
    return _coverage(coverage, rows, claims, "interval")


def round_trip(error: float) -> Verdict:
    text = f"Encoding a row and decoding it changes a value by at most {error:.1g} σ."
    return Verdict("good" if error < MOST_ROUND_TRIP else "watch", text)
