"""Simulators with a box for a prior. The first four are from Lueckmann et al. 2021."""

import math

import numpy as np

TIMES = np.linspace(0, 10, 200)
OSCILLATOR_NOISE = 0.3


def two_moons(theta, rng):
    angle = rng.uniform(-math.pi / 2, math.pi / 2, len(theta))
    radius = rng.normal(0.1, 0.01, len(theta))
    along, across = np.abs(theta[:, 0] + theta[:, 1]), theta[:, 1] - theta[:, 0]
    x = radius * np.cos(angle) + 0.25 - along / math.sqrt(2)
    return np.column_stack([x, radius * np.sin(angle) + across / math.sqrt(2)])


def slcp(theta, rng):
    """Four points of a plane's Gaussian, whose mean, spreads and correlation are unknown."""
    first, second = rng.standard_normal((2, len(theta), 4))
    rho = np.tanh(theta[:, 4:])
    x = theta[:, :1] + theta[:, 2:3] ** 2 * first
    y = theta[:, 1:2] + theta[:, 3:4] ** 2 * (rho * first + np.sqrt(1 - rho**2) * second)
    return np.stack([x, y], 2).reshape(len(theta), -1)


def gaussian_mixture(theta, rng):
    return theta + rng.choice([1, 0.1], (len(theta), 1)) * rng.standard_normal(theta.shape)


def gaussian_linear_uniform(theta, rng):
    return theta + math.sqrt(0.1) * rng.standard_normal(theta.shape)


def swing(theta):
    """A damped oscillator without noise, from its amplitude, damping, frequency and phase."""
    amplitude, damping, frequency, phase = theta.T[..., None]
    return amplitude * np.exp(-damping * TIMES) * np.cos(frequency * TIMES + phase)


def oscillator(theta, rng):
    return swing(theta) + OSCILLATOR_NOISE * rng.standard_normal((len(theta), len(TIMES)))


# Each simulator with the low and the high ends of its prior.
TASKS = {
    "two_moons": (two_moons, [-1] * 2, [1] * 2),
    "slcp": (slcp, [-3] * 5, [3] * 5),
    "gaussian_mixture": (gaussian_mixture, [-10] * 2, [10] * 2),
    "gaussian_linear_uniform": (gaussian_linear_uniform, [-1] * 10, [1] * 10),
    "oscillator": (oscillator, [0.5, 0.05, 1, -math.pi], [2, 0.5, 4, math.pi]),
}


def simulate(task, count, seed):
    """Parameters from the prior, and their data."""
    simulator, low, high = TASKS[task]
    rng = np.random.default_rng(seed)
    theta = rng.uniform(low, high, (count, len(low)))
    return theta, simulator(theta, rng)
