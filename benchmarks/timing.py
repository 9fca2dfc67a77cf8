"""Interleaved timing, and a description of the machine."""

import platform
import statistics
import time
from importlib.metadata import version

import torch


def medians(jobs, rounds=5, seconds=0.3):
    """The median seconds for one call of each job. The jobs take turns, so drift hits all alike."""
    times = {name: [] for name in jobs}
    for round_ in range(rounds + 1):
        for name, job in jobs.items():
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                job()
                if round_:  # the first round warms up
                    times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def stepper(loss, optimizer):
    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def machine():
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("torch", "zuko", "normflows", "UMNN")
    )
    cpu = torch.cpu.get_capabilities()
    return (
        f"{cpu['cpu_name']}, {torch.get_num_threads()} threads, native bfloat16: "
        f"{cpu.get('avx512_bf16', False)}; Python {platform.python_version()}, {packages}"
    )
