"""`fit_density` beside pocoMC, on log-densities whose integrals are known."""

import contextlib
import time

import densities
import numpy as np
from scipy import stats
from timing import table

import flowzoo

BESIDE_THE_PEER = {
    "Two modes, one narrow and at an edge": densities.two_modes,
    "40 Gaussians": densities.forty_gaussians,
    "Many Well": densities.many_well,
}
OTHERS = {"Funnel": densities.funnel, "Two shells": densities.shells, "Eggbox": densities.eggbox}
SEEDS, FEW_SEEDS = 10, 3
PEERS_SECONDS = 120  # it is stopped at its first evaluation after this


def ours(problem, seed):
    """The returned flow has no part in log Z, so only the run that is timed trains it."""
    short = {"steps": 1} if seed else {}
    found = flowzoo.fit_density(
        problem.log_density,
        len(problem.box),
        bounds=problem.box,
        numpy=True,
        seed=seed,
        progress=False,
        **short,
    )
    return found.log_z, found.log_z_stderr, found.samples.numpy(), found.evaluations


def peer(problem, seed):
    import pocomc

    log_volume = sum(np.log(high - low) for low, high in problem.box)
    limit = time.process_time() + PEERS_SECONDS

    def likelihood(x):
        if time.process_time() > limit:
            raise TimeoutError
        return problem.log_density(x) + log_volume

    prior = pocomc.Prior([stats.uniform(low, high - low) for low, high in problem.box])
    sampler = pocomc.Sampler(prior, likelihood, vectorize=True, random_state=seed)
    sampler.run(progress=False)
    return *sampler.evidence(), sampler.posterior(resample=True)[0], sampler.calls


def measured(sampler, problem, seeds):
    """The cells of one line. The time is that of the first seed."""
    runs, seconds, start = [], [], time.process_time()
    with contextlib.suppress(TimeoutError):
        for seed in range(seeds):
            runs.append(sampler(problem, seed))
            seconds.append(time.process_time() - start)
            log_z, error = runs[-1][:2]
            print(f"seed {seed}: off by {log_z - problem.log_z:+.4f} ± {error:.4f}", flush=True)
    if not runs:
        return "", "", "", "", "", f"stopped after {time.process_time() - start:.0f} s"
    log_z, errors, samples, evaluations = zip(*runs, strict=True)
    misses, held = np.abs(np.array(log_z) - problem.log_z), ""
    if problem.centres is not None:
        shares = [densities.nearest_shares(each, problem.centres) for each in samples]
        held = f"{np.abs(np.array(shares) / problem.masses - 1).max():.0%}"
    return (
        f"{misses.max():.3f}",
        f"{np.median(errors):.3f}",
        f"{(misses <= 2 * np.array(errors)).sum()} of {seeds}",
        held,
        f"{round(np.median(evaluations), -3):,.0f}",
        f"{seconds[0]:.0f} s",
    )


def compare(options):
    """Both get the same NumPy function and the same box, and otherwise have their defaults."""
    import pocomc  # noqa: F401

    # Imports are not part of anyone's time.
    flowzoo.fit_density(lambda x: -x.square().sum(1), 1, particles=64, steps=1, progress=False)
    lines = []
    for name, make in (BESIDE_THE_PEER | OTHERS).items():
        problem = make()
        samplers = {"`fit_density`": (ours, FEW_SEEDS)}
        if name in BESIDE_THE_PEER:
            samplers = {"`fit_density`": (ours, SEEDS), "pocoMC": (peer, 1)}
        for label, (sampler, seeds) in samplers.items():
            cells = measured(sampler, problem, 1 if options.quick else seeds)
            lines.append((f"{name}, {len(problem.box)}-D", label, *cells))
            print(*lines[-1], sep=" | ", flush=True)
    header = "Target", "Sampler", "Worst miss of log Z", "Stated error", "Within two errors"
    return table((*header, "Worst miss of a mode's mass", "Evaluations", "Time"), lines)
