"""Samples of mixed tables, beside TabularARGN: how well trees tell them from rows, and the time."""

import time

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from timing import table

import flowzoo

MOST_JUDGED, DRAWS, FOLDS = 6000, 3, 3


def splits(path):
    """NAME-train.csv with its NAME-test.csv, or else a random fifth of the file."""
    frame = pd.read_csv(path)
    if "-train" in path.name:
        return frame, pd.read_csv(path.with_name(path.name.replace("-train", "-test")))
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    return frame[len(frame) // 5 :], frame[: len(frame) // 5]


def as_numbers(frames, like):
    """The frames as one, with floats where `like` has numbers and categories elsewhere."""
    whole = pd.concat([frame[list(like)] for frame in frames], ignore_index=True)
    numeric = [name for name in like if like[name].dtype.kind in "iuf"]
    labels = whole.drop(columns=numeric).astype(str).astype("category")
    return pd.concat([whole[numeric].astype(float), labels], axis=1)


def detector_auc(rows, samples):
    both = as_numbers([rows, samples], rows)
    is_sample, guesses = np.arange(len(both)) >= len(rows), np.zeros(len(both))
    for learn, test in StratifiedKFold(FOLDS).split(both, is_sample):
        trees = HistGradientBoostingClassifier(max_iter=150, early_stopping=False, random_state=0)
        trees.fit(both.iloc[learn], is_sample[learn])
        guesses[test] = trees.predict_proba(both.iloc[test])[:, 1]
    return roc_auc_score(is_sample, guesses)


def nearer_to_training(train, held, samples):
    """The share of samples nearer to a training row than to any of as many held-out rows."""
    both = as_numbers([train.sample(len(held), random_state=0), held, samples], held)
    numbers = both.select_dtypes("number").rank(pct=True).fillna(-1)
    labels = [pd.get_dummies(cells) / 2**0.5 for _, cells in both.select_dtypes("category").items()]
    *sets, drawn = np.split(np.column_stack([numbers, *labels]), [len(held), 2 * len(held)])
    ours, theirs = (NearestNeighbors(n_neighbors=1).fit(s).kneighbors(drawn)[0] for s in sets)
    return np.mean(np.where(np.isclose(ours, theirs), 0.5, ours < theirs))


def disagreeing(train, samples):
    """Among pairs of columns that name each other in all rows: the samples that break that."""
    broken = []
    for a in train:
        for b in train.loc[:, a:].columns[1:]:
            pairs = as_numbers([train, samples], train[[a, b]])
            known = pairs[: len(train)].drop_duplicates()
            if len(known) == train[a].nunique() == train[b].nunique() < len(train) / 10:
                broken.append(1 - len(pairs[len(train) :].merge(known)) / len(samples))
    return f"{max(broken):.2%}" if broken else ""


def ours(train, count):
    flow = flowzoo.fit(train, progress=False)
    return flow.sample_frame(count), flow


def peer(train, count):
    from mostlyai.engine import TabularARGN

    model = TabularARGN(verbose=0, random_state=0)
    model.fit(train)
    return model.sample(count), None


def compare(options):
    """Everything runs once, one thing at a time, with its default settings."""
    flowzoo.fit(torch.randn(100, 2), progress=False)  # imports are not part of anyone's time
    import mostlyai.engine  # noqa: F401

    lines = []
    for path in options.mixed:
        train, test = splits(path)
        judged = test[:MOST_JUDGED]
        for name, fit in {"`any-order`": ours, "TabularARGN": peer}.items():
            start = time.perf_counter()
            samples, flow = fit(train, DRAWS * len(judged))
            seconds = time.perf_counter() - start
            draws = [samples[k::DRAWS] for k in range(DRAWS)]
            lines.append(
                (
                    path.name.partition(".")[0].removesuffix("-train"),
                    name,
                    f"{np.mean([detector_auc(judged, draw) for draw in draws]):.3f}",
                    f"{seconds:.0f} s",
                    f"{nearer_to_training(train, judged, draws[0]):.1%}",
                    disagreeing(train, samples),
                    f"{flow.log_prob(test).double().mean():.2f}" if flow else "",
                )
            )
            print(*lines[-1], flush=True)
    header = "Table", "Model", "Detector's AUC", "Fit and sample", "Nearer to training"
    return table((*header, "Code and name disagree", "Test nats"), lines)
