"""Draw the pictures of questions.md: python docs/question_pictures.py RUN new.csv"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import flowzoo
from flowzoo.figures import BLUE, ORANGE

PRICE, PLACE = "median_house_value", ["longitude", "latitude"]
DOTS = {"s": 3, "alpha": 0.5, "linewidths": 0}


def predict(flow, new, left, right):
    grid, few = np.linspace(0, 520_000, 105), new[:3]
    curves = left.plot(grid, flow.predictive(few, PRICE).density(grid))
    for curve, price in zip(curves, few[PRICE], strict=True):
        left.axvline(price, color=curve.get_color(), linestyle=":")
    left.set(xlabel="Price; dotted, the true one", ylabel="Density", yticks=[])
    found = flow.predict(new[:60], PRICE).join(new[PRICE]).sort_values(f"{PRICE}_mean")
    right.vlines(range(60), found[f"{PRICE}_q0.05"], found[f"{PRICE}_q0.95"], ORANGE, label="90%")
    right.scatter(range(60), found[PRICE], 8, BLUE, label="true", zorder=3)
    right.set(xlabel="60 rows, by their predicted mean", ylabel="Price", xticks=[])
    right.legend(frameon=False)


def given(flow, new, left, right):
    rows = new[new.ocean_proximity == "INLAND"]
    samples = flow.sample_frame(len(rows), {"ocean_proximity": "INLAND"})
    left.scatter(*samples[PLACE].to_numpy().T, color=ORANGE, label="samples", **DOTS)
    left.scatter(*rows[PLACE].to_numpy().T, color=BLUE, label="inland rows", **DOTS)
    left.legend(frameon=False, markerscale=3)
    x, y = np.meshgrid(np.linspace(-124.5, -114, 140), np.linspace(32, 42, 140))
    scores = flow.log_prob({"longitude": x.ravel(), "latitude": y.ravel()}, columns=PLACE).numpy()
    right.contourf(
        x, y, scores.reshape(x.shape), scores.max() - np.arange(9, -1, -1), cmap="Oranges"
    )
    for axes in (left, right):
        axes.set(xlabel=PLACE[0], ylabel=PLACE[1], xlim=(-124.5, -114), ylim=(32, 42))


def fill(flow, new, left, right):
    gaps = pd.DataFrame(np.random.default_rng(0).random(new.shape) < 0.3, new.index, new.columns)
    filled = flow.fill(new.mask(gaps))
    for axes, name, scale in ((left, "households", "log"), (right, PRICE, "linear")):
        axes.scatter(new[name][gaps[name]], filled[name][gaps[name]], color=ORANGE, **DOTS)
        axes.set(xlabel=f"True {name}", ylabel="Filled", xscale=scale, yscale=scale)


if __name__ == "__main__":
    flow, new = flowzoo.load(sys.argv[1]), pd.read_csv(sys.argv[2])
    for draw in (predict, given, fill):
        figure = Figure((9, 3.4), dpi=90, layout="constrained")
        draw(flow, new, *figure.subplots(1, 2))
        figure.savefig(Path(__file__).parent / f"images/questions-{draw.__name__}.png")
