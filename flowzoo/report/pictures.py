"""Figures of training and of the latent space."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from flowzoo.figures import BLUE, ORANGE


def curve_figure(history: list[dict[str, Any]], kept: int) -> Figure:
    figure = Figure((7.5, 3.2), layout="constrained")
    axes, steps = figure.subplots(), [row["step"] for row in history]
    curves = np.array([[row["train_log_prob"], row["val_log_prob"]] for row in history], float)
    axes.plot(steps, curves[:, 0], color=BLUE, label="training")
    axes.plot(steps, curves[:, 1], color=ORANGE, label="validation")
    axes.axvline(kept, color="grey", linestyle=":", label="kept")
    low, high = np.quantile(curves[np.isfinite(curves)], [0.02, 1])
    if high > low:  # a wild start must not flatten the rest
        axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    axes.set(xlabel="Step", ylabel="Log-likelihood per row")
    axes.legend(frameon=False)
    return figure


def calibration_figure(calibration: dict[str, Any]) -> Figure:
    figure = Figure((4, 3.6), layout="constrained")
    axes, prior = figure.subplots(), calibration["prior"]
    axes.plot(prior, prior, color="grey", linewidth=1, label="perfect")
    axes.plot(prior, calibration["latent"], ".", color=ORANGE, label="this model")
    axes.set(xlabel="Quantile of the prior", ylabel="Quantile of the latent values")
    axes.legend(frameon=False)
    return figure
