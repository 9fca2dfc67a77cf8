"""How well p-values find outliers: on ADBench beside nearest neighbours, and among images."""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from timing import table

import flowzoo
from flowzoo.registry import factory

MOST_ROWS, MOST_COLUMNS, MOST_TRAINED, NEIGHBOURS = 12_000, 64, 2500, 5
LEVELS = 0.1, 0.01, 0.001
LEVEL_NAMES = [f"Usual below {level}" for level in LEVELS]
IMAGE_MODELS = {
    "glow-fashion-mnist": ("fashion-mnist", "mnist"),
    "glow-mnist": ("mnist", "fashion-mnist"),
    "nice-mnist": ("mnist", "fashion-mnist"),
}


def splits(folder):
    """Each set's name, half of its normal rows, all its other rows, and which of those are odd."""
    for path in sorted(folder.glob("*.npz"), key=lambda path: int(path.name.split("_")[0])):
        with np.load(path) as file:
            rows, odd = file["X"].astype(float), file["y"] == 1
        if len(rows) <= MOST_ROWS and rows.shape[1] <= MOST_COLUMNS:
            normal = np.random.default_rng(0).permutation(np.flatnonzero(~odd))
            train = normal[: min(len(normal) // 2, MOST_TRAINED)]
            test = np.setdiff1d(np.arange(len(rows)), train)
            yield path.stem, pd.DataFrame(rows[train]), pd.DataFrame(rows[test]), odd[test]


def by_neighbours(train, test):
    """The distance to the fifth nearest training row, in standard deviations."""
    scaler = StandardScaler().fit(train)
    search = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(scaler.transform(train))
    return search.kneighbors(scaler.transform(test))[0][:, -1]


def by_likelihood(flow, rows):
    return -flow.log_prob(rows).double().nan_to_num(-1e300, 1e300, -1e300).numpy()


def tables(options):
    found = []
    for name, train, test, odd in splits(options.outliers):
        flow = flowzoo.fit(train, progress=False)
        p_value = flow.outliers(test, explain=False).p_value
        scores = -p_value, by_neighbours(train, test), by_likelihood(flow, test)
        aurocs = [roc_auc_score(odd, score) for score in scores]
        found.append(aurocs + [(p_value[~odd] < level).mean() for level in LEVELS])
        print(name, *np.round(found[-1], 3), flush=True)
        if options.quick and len(found) == 2:
            break
    groups = {"All": found, "Used to choose the method": found[::2], "The others": found[1::2]}
    lines = []
    for name, group in groups.items():
        means = np.mean(group, 0)
        figures = [f"{m:.3f}" for m in means[:3]] + [f"{m:.2%}" for m in means[3:]]
        lines.append([f"{name} ({len(group)})", *figures])
    header = "Sets", "`p_value`", "5 nearest neighbours", "Low likelihood"
    return table((*header, *LEVEL_NAMES), lines)


def images(options):
    count, lines = 200 if options.quick else None, []
    for model, names in IMAGE_MODELS.items():
        flow = flowzoo.load(model).to(options.device)
        sets = [factory("dataset", {"name": name})().load(options.odd_images) for name in names]
        pixels = torch.cat([each.test[:count] for each in sets])
        labels = torch.cat([each.labels["test"][:count] for each in sets])
        odd = np.arange(len(pixels)) >= len(pixels) // 2
        p_value = flow.outliers(pixels).p_value
        with torch.no_grad():
            surprise = -flow.log_prob(pixels, labels if flow.codec.given else None).cpu().numpy()
        aurocs = [f"{roc_auc_score(odd, score):.3f}" for score in (-p_value, surprise)]
        shares = [f"{(p_value[~odd] < level).mean():.2%}" for level in LEVELS]
        lines.append([f"`{model}`", f"`{names[1]}`", *aurocs, *shares])
    return table(("Model", "Outliers", "`p_value`", "Low likelihood", *LEVEL_NAMES), lines)
