"""Posteriors from simulations: default fits beside sbi's NPE, and beside a grid's exact ones."""

import contextlib
import io
import tempfile
import time
import zipfile

import numpy as np
import pandas as pd
import torch
from simulators import OSCILLATOR_NOISE, TASKS, simulate, swing
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import flowzoo

BENCHMARK = ("two_moons", "slcp", "gaussian_mixture", "gaussian_linear_uniform")
SIMULATIONS, NEW_SIMULATIONS, DRAWS = 10_000, 5000, 4000
OBSERVATIONS = range(1, 6)
NUDGE, GRID_SPREADS, GRID_POINTS = 1e-6, 6, 24


class Flowzoo:
    """Told nothing but which columns are the parameters."""

    name = "flowzoo"

    def __init__(self, task, theta, x, **options):
        table, target = pd.DataFrame(np.hstack([theta, x])), range(theta.shape[1])
        self.flow = flowzoo.fit(table, target=target, progress=False, **options)

    def sample(self, observation):
        return self.flow.sample(DRAWS, observation).numpy()

    def log_prob(self, theta, x):
        return self.flow.log_prob(theta, x)


class Sbi:
    """NPE with its spline flow and its defaults, told the prior."""

    name = "sbi"

    def __init__(self, task, theta, x):
        from sbi.inference import NPE
        from sbi.utils import BoxUniform

        prior = BoxUniform(*map(torch.Tensor, TASKS[task][1:]))
        # It prints its epochs, and writes logs into the working folder.
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            npe = NPE(prior, "nsf", show_progress_bars=False)
            self.network = npe.append_simulations(torch.Tensor(theta), torch.Tensor(x)).train()
        self.posterior = npe.build_posterior()

    def sample(self, observation):
        x = torch.Tensor(observation)
        return self.posterior.sample((DRAWS,), x, show_progress_bars=False).numpy()

    @torch.no_grad()
    def log_prob(self, theta, x):
        """Without a correction for the mass that it puts outside the prior."""
        return self.network.log_prob(torch.Tensor(theta)[None], torch.Tensor(x))[0]


def references(wheel, task):
    """Each observation with its reference samples, out of sbibm's wheel."""
    with zipfile.ZipFile(wheel) as archive:
        for number in OBSERVATIONS:
            folder = f"sbibm/tasks/{task}/files/num_observation_{number}"
            observation = pd.read_csv(archive.open(f"{folder}/observation.csv"))
            samples = archive.open(f"{folder}/reference_posterior_samples.csv.bz2")
            yield observation.to_numpy(copy=True)[0], pd.read_csv(samples, compression="bz2").values


def c2st(reference, samples):
    """The accuracy with which a small network tells the samples from as many reference ones."""
    rows = (np.vstack([reference[:DRAWS], samples]) - reference.mean(0)) / reference.std(0)
    width = max(10 * reference.shape[1], 32)
    network = MLPClassifier(
        (width, width), max_iter=200, early_stopping=True, learning_rate_init=3e-3, random_state=1
    )
    folds = KFold(2, shuffle=True, random_state=1)
    return cross_val_score(network, rows, np.repeat([0, 1], DRAWS), cv=folds).mean()


def trained(contender, task, seed=0, **options):
    """The posterior, and the processor's seconds that its training took."""
    torch.manual_seed(seed)
    simulations, start = simulate(task, SIMULATIONS, seed), time.process_time()
    return contender(task, *simulations, **options), time.process_time() - start


def measured(posterior, task, wheel):
    """The mean C2ST, and the mean log q of new simulations."""
    scores = [c2st(truth, posterior.sample(x)) for x, truth in references(wheel, task)]
    return np.mean(scores), float(posterior.log_prob(*simulate(task, NEW_SIMULATIONS, 99)).mean())


def compare(options):
    lines = ["| Task | | C2ST | log q | Training |", "|---|---|---|---|---|"]
    for task in BENCHMARK:
        for contender in (Flowzoo, Sbi):
            posterior, seconds = trained(contender, task)
            accuracy, log_q = measured(posterior, task, options.posteriors)
            lines.append(
                f"| `{task}` | {contender.name} | {accuracy:.3f} | {log_q:.2f} | {seconds:.0f} s |"
            )
    return "\n".join(lines)


def exact_posterior(observation, truth):
    """The oscillator's posterior on a grid: each parameter's values, and their probabilities.

    The grid spans six of the Fisher information's standard deviations on each side of the truth.
    """
    _, low, high = TASKS["oscillator"]
    slopes = (swing(truth + NUDGE * np.eye(4)) - swing(truth)) / NUDGE / OSCILLATOR_NOISE
    reach = GRID_SPREADS * np.sqrt(np.linalg.inv(slopes @ slopes.T).diagonal())
    starts, ends = np.maximum(truth - reach, low), np.minimum(truth + reach, high)
    starts[3], ends[3] = truth[3] + np.array([-1, 1]) * min(reach[3], np.pi)
    axes = starts + (np.arange(GRID_POINTS)[:, None] + 0.5) / GRID_POINTS * (ends - starts)
    shapes = swing(np.stack(np.meshgrid(1, *axes.T[1:], indexing="ij"), -1).reshape(-1, 4))
    amplitude = axes[:, :1]
    fit = amplitude * (shapes @ observation) - amplitude**2 * np.square(shapes).sum(1) / 2
    mass = np.exp((fit - fit.max()) / OSCILLATOR_NOISE**2).reshape([GRID_POINTS] * 4)
    marginals = [np.moveaxis(mass, i, 0).sum((1, 2, 3)) / mass.sum() for i in range(4)]
    return axes, np.stack(marginals, 1)


def spread_ratios(posterior, count=20):
    """For new observations, each parameter's standard deviation over the exact one."""
    ratios = []
    for truth, observation in zip(*simulate("oscillator", count, 98), strict=True):
        axes, mass = exact_posterior(observation, truth)
        exact = np.sqrt((mass * np.square(axes - (mass * axes).sum(0))).sum(0))
        samples = posterior.sample(observation)
        samples[:, 3] = (samples[:, 3] - truth[3] + np.pi) % (2 * np.pi)
        ratios.append(samples.std(0) / exact)
    return np.array(ratios)


def against_grid(options):
    posterior, seconds = trained(Flowzoo, "oscillator")
    return spreads_table(spread_ratios(posterior, 50), seconds)


def spreads_table(ratios, seconds):
    lines = [f"| Spread over the exact one, after {seconds:.0f} s | Median | Middle 80% |"]
    lines.append("|---|---|---|")
    names = "amplitude", "damping", "frequency", "phase"
    for name, (low, middle, high) in zip(
        names, np.quantile(ratios, [0.1, 0.5, 0.9], 0).T, strict=True
    ):
        lines.append(f"| {name} | {middle:.2f} | {low:.2f} to {high:.2f} |")
    return "\n".join(lines)
