"""Interleaved timing, peak memory, and a description of the machine."""

import ctypes
import platform
import re
import statistics
import time
from importlib.metadata import version
from pathlib import Path

import torch


def _once(job):
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def medians(jobs, rounds=5, seconds=0.2):
    """The median seconds for one call of each job. The jobs take turns, so drift hits all alike.

    The first call warms up, unless it takes so long that this cannot matter. A slow job sits out
    once it has had 20 turns' worth of time.
    """
    times = {name: [] for name in jobs}
    for name, job in jobs.items():
        if (first := _once(job)) > 5 and not getattr(job, "compiles", False):
            times[name].append(first)
    for _ in range(rounds):
        for name, job in jobs.items():
            spent = 0 if sum(times[name]) < max(20 * seconds, 1) else seconds
            while spent < seconds:
                times[name].append(_once(job))
                spent += times[name][-1]
    return {name: statistics.median(values) for name, values in times.items()}


def peak_megabytes(job, device="cpu"):
    """What one call adds to the process's memory, or on CUDA to torch's. Linux only."""
    if torch.device(device).type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        job()
        return (torch.cuda.max_memory_allocated() - before) / 1e6

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024

    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    job()
    return (peak() - before) / 1e6


def stepper(loss, optimizer):
    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def shown(seconds):
    digits = float(f"{seconds:.3g}")
    return f"{digits:g} s" if digits >= 1 else f"{digits * 1e3:g} ms"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(device="cpu"):
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("torch", "zuko", "normflows", "UMNN")
    )
    cpu = torch.cpu.get_capabilities()
    gpu = f"{torch.cuda.get_device_name(device)}; " if torch.device(device).type == "cuda" else ""
    return (
        f"{gpu}{cpu['cpu_name']}, {torch.get_num_threads()} threads, native bfloat16: "
        f"{cpu.get('avx512_bf16', False)}; Python {platform.python_version()}, {packages}"
    )
