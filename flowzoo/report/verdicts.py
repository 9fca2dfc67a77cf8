"""The report's measurements in plain words."""

import math
from typing import Any, Literal, NamedTuple


class Verdict(NamedTuple):
    mark: Literal["Good", "Watch", "Unsure"]
    text: str


def likelihood(baseline: dict[str, Any] | None) -> Verdict:
    if baseline is None:
        return Verdict("Unsure", "There are too few rows for their size to fit a Gaussian to.")
    lead, error = baseline["lead"]["log_prob"], baseline["lead"]["stderr"]
    size = f"{abs(lead):.3f} ± {error:.3f} nats per row"
    if not abs(lead) > 2 * error:
        return Verdict("Unsure", f"The model fits about as well as a Gaussian (apart by {size}).")
    if lead > 0:
        return Verdict("Good", f"The model fits held-out rows better than a Gaussian, by {size}.")
    return Verdict("Watch", f"The model fits held-out rows worse than a Gaussian, by {size}.")


def training(metrics: dict[str, Any]) -> Verdict:
    kept, last = metrics["best_step"], metrics["steps"]
    if metrics["diverged_at_step"] is not None:
        advice = "Try a lower learning rate."
        return Verdict("Watch", f"Training diverged, and went back to step {kept:,}. {advice}")
    if kept == 0:
        return Verdict("Unsure", "Training brought no clear gain, so the model is as it started.")
    if kept < 0.9 * last:
        return Verdict("Good", f"Validation stopped improving at step {kept:,}, which was kept.")
    return Verdict("Good", f"Training ran {last:,} steps, and a longer run may gain a little.")


def two_sample(test: dict[str, float]) -> Verdict:
    accuracy, error = test["accuracy"], test["stderr"]
    figure = f"It is right {accuracy:.0%} ± {error:.0%} of the time, where guessing gives 50%."
    if accuracy > max(0.5 + 2 * error, 0.6):
        return Verdict("Watch", f"A classifier can tell samples from real rows. {figure}")
    if error > 0.06:
        return Verdict("Unsure", f"A classifier has too few rows to judge the samples. {figure}")
    return Verdict("Good", f"A classifier can hardly tell samples from real rows. {figure}")


def calibration(found: dict[str, Any]) -> Verdict:
    rows, coverage = found["rows"], found["coverage"]
    figure = f"The region that should hold 90% of held-out rows holds {coverage[0.9]:.0%}."
    if any(abs(q - p) > 0.04 + 3 * math.sqrt(p * (1 - p) / rows) for p, q in coverage.items()):
        return Verdict("Watch", f"The latent values stray from the prior. {figure}")
    text = f"The latent values follow the prior, as far as {rows:,} rows show. {figure}"
    return Verdict("Good" if rows >= 100 else "Unsure", text)


def round_trip(error: float) -> Verdict:
    text = f"Encoding a row and decoding it changes a value by at most {error:.1g} σ."
    return Verdict("Good" if error < 1e-6 else "Watch", text)
