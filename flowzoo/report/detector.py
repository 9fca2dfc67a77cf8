"""Boosted trees that try to tell real rows from samples, and the columns by which they do."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flowzoo.data.features import Feature
from flowzoo.report.rows import Estimate, effective_count

MOST_COLUMNS, MOST_LEVELS = 64, 250
MOST_TREES, FEWEST_TREES, ROWS_PER_TREE = 150, 50, 50
MOST_LEAVES, FEWEST_LEAVES, ROWS_PER_LEAF = 31, 8, 200
BLAMING_ERRORS = 3  # columns are named only when the AUC is this far above 0.5
BLAMING_CELLS, FEWEST_BLAMING_ROWS, MOST_BLAMING_ROWS = 8000, 250, 1000
MOST_BLAMED, LEAST_BLAME = 5, 0.15  # of the worst column's


class Contest(NamedTuple):
    """The features of real rows and of samples."""

    real: Tensor
    samples: Tensor


class Detection(NamedTuple):
    """`blamed` has the columns that give the samples away, with the AUC lost by shuffling each."""

    auc: Estimate
    blamed: dict[str, float]
    learned_from: int


def detect(
    columns: list[Feature], learn: Contest, test: Contest, test_weights: Contest
) -> Detection:
    """The trees learn on training rows, and are tried on held-out rows and other samples.

    Cross-validation would leave a small table little to learn from, and would reward the trees
    for remembering a repeated row.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    chosen = _chosen(learn)
    x, tried = (torch.cat([part[:, chosen] for part in c]).numpy() for c in (learn, test))
    labelled = [columns[i].kind == "label" for i in chosen]
    for i in np.flatnonzero(labelled):
        _pool_rare_levels(x[:, i], tried[:, i])
    x[:, np.isnan(x).all(0)] = 0  # the trees refuse a column without any value
    trees = HistGradientBoostingClassifier(
        max_iter=int(np.clip(len(x) // ROWS_PER_TREE, FEWEST_TREES, MOST_TREES)),
        max_leaf_nodes=int(np.clip(len(x) // ROWS_PER_LEAF, FEWEST_LEAVES, MOST_LEAVES)),
        categorical_features=labelled,
        early_stopping=False,
        random_state=0,
    )
    sampled, weight = _sampled(test), torch.cat(test_weights).numpy()
    error = math.sqrt(sum(1 / effective_count(part) for part in test_weights) / 12)  # Mann–Whitney
    # At this size more threads gain nothing, and on a busy machine they wait for each other.
    with threadpool_limits(1, "openmp"):
        trees.fit(x, _sampled(learn))
        auc, lost = _auc(trees.decision_function(tried), sampled, weight), np.zeros(0)
        if auc > 0.5 + BLAMING_ERRORS * error:
            lost = _lost_by_shuffling(trees.decision_function, tried, sampled, weight)
    worst = [i for i in np.argsort(-lost)[:MOST_BLAMED] if lost[i] > LEAST_BLAME * abs(lost.max())]
    blamed = {columns[chosen[i]].name: float(lost[i]) for i in worst}
    return Detection(Estimate(auc, error), blamed, len(learn.real))


def _sampled(contest: Contest) -> np.ndarray:
    return np.repeat([False, True], [len(part) for part in contest])


def _auc(scores: np.ndarray, sampled: np.ndarray, weight: np.ndarray) -> float:
    """The chance that a sample scores above a real row. A tie counts half."""
    place = np.unique(scores, return_inverse=True)[1]
    real, samples = (np.bincount(place, weight * side) for side in (~sampled, sampled))
    return float(samples @ (real.cumsum() - real / 2) / samples.sum() / real.sum())


def _chosen(learn: Contest) -> list[int]:
    """Of too many columns: half that differ most in mean, spread or emptiness, then the first."""
    width = learn.real.shape[1]
    if width <= MOST_COLUMNS:
        return list(range(width))
    center = learn.real.nanmean(0)
    unit = (learn.real - center).abs().nanmean(0)

    def moments(values: Tensor) -> Tensor:
        scaled = ((values - center) / unit).nan_to_num_().clamp_(-3, 3)
        return torch.stack([scaled.mean(0), scaled.abs().mean(0), values.isnan().double().mean(0)])

    gaps = (moments(learn.real) - moments(learn.samples)).abs().amax(0)
    odd = gaps.topk(MOST_COLUMNS // 2).indices.tolist()
    return list(dict.fromkeys([*odd, *range(MOST_COLUMNS)]))[:MOST_COLUMNS]


def _pool_rare_levels(learn: np.ndarray, test: np.ndarray) -> None:
    """In place, since the trees take only so many levels."""
    levels, counts = np.unique(learn[~np.isnan(learn)], return_counts=True)
    common = levels[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
    for column in (learn, test):
        column[~np.isin(column, common) & ~np.isnan(column)] = levels.max(initial=0) + 1


def _lost_by_shuffling(
    score: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    sampled: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    """For each column, how much AUC the trees lose when its cells are dealt out anew."""
    random, width = np.random.default_rng(0), x.shape[1]
    each = int(np.clip(BLAMING_CELLS // width, FEWEST_BLAMING_ROWS, MOST_BLAMING_ROWS))
    few = np.concatenate(
        [random.permutation(np.flatnonzero(s))[:each] for s in (~sampled, sampled)]
    )
    versions = np.repeat(x[None, few], width + 1, 0)
    for i in range(width):
        versions[i + 1, :, i] = random.permutation(x[few, i])
    scores = score(versions.reshape(-1, width)).reshape(width + 1, -1)
    whole, *shuffled = (_auc(part, sampled[few], weight[few]) for part in scores)
    return whole - np.array(shuffled)
