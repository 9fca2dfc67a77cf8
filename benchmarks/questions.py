"""Filling and predicting from one joint model, beside one boosted-tree model for each column."""

import time
import warnings

import numpy as np
from mixed import as_numbers, splits
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score
from timing import table

import flowzoo

ROWS, HIDDEN, DRAWS = 2000, 0.3, 99


def holed(frame, seed):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < HIDDEN)


def as_inputs(train, test):
    both = as_numbers([train, test], train)
    return both[: len(train)], both[len(train) :]


def trees(inputs, truth, name):
    known, labels = truth.notna().to_numpy(), truth.dtype.kind not in "iuf"
    options = {"random_state": 0}
    if labels:  # its own validation split needs two rows of each class
        known = known & (truth.map(truth.value_counts()) > 1).to_numpy()
    model = (
        HistGradientBoostingClassifier(**options)
        if labels
        else HistGradientBoostingRegressor(loss="absolute_error", **options)
    )
    return model.fit(inputs.drop(columns=name)[known], truth[known])


def filled_by_trees(train, gappy):
    """Each learns from rows that have the same share of gaps."""
    inputs, asked = as_inputs(holed(train, 1), gappy)
    guesses = {
        name: trees(inputs, train[name], name).predict(asked.drop(columns=name)) for name in train
    }
    return gappy.assign(**guesses)


def errors(filled, truth, gaps):
    numbers = truth.select_dtypes("number").columns
    labels = truth.columns.difference(numbers)
    misses = (filled[numbers] - truth[numbers]).abs() / truth[numbers].std()
    right = (filled[labels] == truth[labels]).to_numpy()[gaps[labels]]
    return f"{misses.to_numpy()[gaps[numbers]].mean():.3f}", f"{right.mean():.1%}"


def coverages(flow, gappy, truth, gaps):
    """Of central 90% intervals, with a tie counted in part, by `fill`'s draws and by `predict`."""
    numbers, rng = truth.select_dtypes("number").columns, np.random.default_rng(0)
    drawn = flow.fill(gappy, DRAWS)[numbers].to_numpy(float).reshape(len(truth), DRAWS, -1)
    true = truth[numbers].to_numpy(float)[:, None]
    ranks = (drawn < true).sum(1) + rng.random(true[:, 0].shape) * ((drawn == true).sum(1) + 1)
    pits = [
        flow.predict(gappy.assign(**{n: truth[n]}), n, ())[f"{n}_pit"].dropna() for n in numbers
    ]
    shares = (ranks / (DRAWS + 1))[gaps[numbers]], np.concatenate(pits)
    return [f"{(np.abs(share - 0.5) < 0.45).mean():.1%}" for share in shares]


def last_column_aucs(flow, train, test):
    """From the joint model and from trees, if the last column has two labels."""
    name = train.columns[-1]
    if train[name].nunique() != 2:
        return "", ""
    law, (inputs, asked) = flow.predictive(test, name), as_inputs(train, test)
    model = trees(inputs, train[name], name)
    theirs = model.predict_proba(asked.drop(columns=name))[:, 1]
    pairs = (law.levels[1], law.probs[:, 1]), (model.classes_[1], theirs)
    return [f"{roc_auc_score(test[name] == level, chances):.3f}" for level, chances in pairs]


def timed(work):
    start = time.process_time()
    return work(), f"{time.process_time() - start:.1f} s"


def rows_for(path):
    train, test = splits(path)
    truth, name = test[:ROWS], path.name.partition(".")[0].removesuffix("-train")
    gappy = holed(truth, 0)
    gaps = gappy.isna() & truth.notna()
    flow, fitting = timed(lambda: flowzoo.fit(train, progress=False))
    ours, filling = timed(lambda: flow.fill(gappy))
    theirs, both = timed(lambda: filled_by_trees(train, gappy))
    aucs, covered = last_column_aucs(flow, train, test), coverages(flow, gappy, truth, gaps)
    return [
        (
            name,
            "`any-order`",
            *errors(ours, truth, gaps),
            f"{fitting} + {filling}",
            *covered,
            aucs[0],
        ),
        (name, "Boosted trees", *errors(theirs, truth, gaps), both, "", "", aucs[1]),
    ]


def compare(options):
    warnings.filterwarnings("ignore", "Rows? \\d")  # a few test rows break a rule
    flowzoo.fit(np.random.default_rng(0).normal(size=(100, 2)), progress=False).fill({"x0": 0})
    header = (
        "Table",
        "Model",
        "Error",
        "Accuracy",
        "Fit and fill",
        "90% of `fill`",
        "90% of `predict`",
    )
    return table((*header, "AUC"), [line for path in options.questions for line in rows_for(path)])
