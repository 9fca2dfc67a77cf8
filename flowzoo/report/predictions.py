"""How well a model of one column predicts it on held-out rows, beside boosted trees."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from flowzoo.data.dataset import Rows
from flowzoo.data.features import Features
from flowzoo.figures import BLUE, ORANGE
from flowzoo.flow.flow import Flow
from flowzoo.media import medium
from flowzoo.report import verdicts
from flowzoo.report.rows import Estimate, at_random, effective_count, weights

MOST_FITTED, MOST_FITTED_CELLS, MOST_PREDICTED = 20_000, 1 << 20, 2000
MOST_LEVELS, MOST_TREE_CLASSES, BINS = 250, 20, 10
MOST_EXCESS = 0.1  # of the trees' error


class Predictions(NamedTuple):
    """`errors` are this model's and the trees', and `excess` the first less the second."""

    measure: str
    errors: tuple[float, float]
    excess: Estimate
    pit: Tensor
    weight: Tensor

    @property
    def coverage(self) -> dict[float, float]:
        """The share of rows inside each central interval."""
        distance = (2 * self.pit - 1).abs()
        return {
            due: float(self.weight @ (distance <= due).double()) for due in verdicts.COVERAGE_SLACK
        }

    def summary(self) -> dict[str, Any]:
        shares = {f"{due:g}": held for due, held in self.coverage.items()}
        return {"coverage": shares, "error": self.errors[0], "error_of_trees": self.errors[1]}

    def judged(self) -> dict[str, verdicts.Verdict]:
        rows, (ours, theirs) = effective_count(self.weight), self.errors
        mark = verdicts.judge(self.excess, 0, MOST_EXCESS * theirs)
        mark = "unsure" if rows < verdicts.FEWEST_HELD_ROWS else mark
        text = f"The held-out {self.measure} is {ours:.3g}. Boosted trees have {theirs:.3g}."
        return {
            "intervals": verdicts.intervals(self.coverage, rows),
            "prediction": verdicts.Verdict(mark, text),
        }

    def figure(self) -> Figure:
        figure = Figure((5, 3), layout="constrained")
        axes, error = figure.subplots(), math.sqrt((BINS - 1) / effective_count(self.weight))
        axes.axhspan(max(0, 1 - 2 * error), 1 + 2 * error, color=BLUE, alpha=0.2, label="by chance")
        options: dict[str, Any] = {"density": True, "histtype": "step", "linewidth": 2}
        axes.hist(self.pit, BINS, range=(0, 1), weights=self.weight, color=ORANGE, **options)
        axes.set(xlabel="PIT: the predicted CDF at the true value", ylabel="Density", xlim=(0, 1))
        axes.legend(frameon=False)
        return figure


def _trees_guess(train: Features, weight: Tensor, held: Features, classes: bool) -> Tensor:
    """The first feature from the others: its likeliest class, or its mean."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    x, y = train.values[:, 1:].numpy().copy(), train.values[:, 0].numpy()
    x[:, np.isnan(x).all(0)] = 0  # the trees refuse a column without any value
    labels = [
        feature.kind == "label" and np.nanmax(cells) < MOST_LEVELS
        for feature, cells in zip(train.columns[1:], x.T, strict=True)
    ]
    levels, y = np.unique(y, return_inverse=True) if classes else (None, y)
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    rounds = 100 * MOST_TREE_CLASSES // max(MOST_TREE_CLASSES, 0 if levels is None else len(levels))
    trees = kind(max_iter=rounds, categorical_features=labels, early_stopping=False, random_state=0)
    with threadpool_limits(1, "openmp"):
        guess = trees.fit(x, y, (weight / weight.mean()).numpy()).predict(
            held.values[:, 1:].numpy()
        )
    return torch.from_numpy(guess if levels is None else levels[guess])


def check_predictions(flow: Flow, train: Rows, held: Rows) -> Predictions | None:
    """None unless the model is of one column, given others."""
    if flow.codec.row_shape != (1,) or train.context is None:
        return None
    train, held = (rows[rows.values[:, 0].isfinite()] for rows in (train, held))
    train = at_random(train, min(MOST_FITTED, MOST_FITTED_CELLS // flow.codec.context))
    held = at_random(held, MOST_PREDICTED)
    if len(held) < 2:
        return None
    law = (
        flow.answers().asking.predictive(held.values, held.context, 0, torch.tensor([False])).value
    )
    features, tried = (medium(flow.codec.medium).features(flow, rows) for rows in (train, held))
    truth, classes = tried.values[:, 0], bool(law.levels)
    theirs = _trees_guess(features, weights(train), tried, classes)
    weight = weights(held) / weights(held).sum()
    if classes:
        ours = truth.new_tensor(law.column.points)[law.probs.argmax(1)]
        losses = (torch.stack([ours, theirs]) != truth).double()
    else:  # in units of the spread, since a report's words hold no value
        spread = features.values[:, 0].std()
        losses = ((torch.stack([law.mean, theirs]) - truth) / spread).square()
    means = losses @ weight
    error = float((weight * (losses[0] - losses[1] - means[0] + means[1])).norm())
    if not classes:
        means = means.sqrt()
        error /= float(means.sum())
    measure = "share of wrong classes" if classes else "root mean square error, in σ,"
    first, second = means.tolist()
    return Predictions(
        measure, (first, second), Estimate(first - second, error), law.pit(truth), weight
    )
