"""What has no peer: the inverse against the density, overheads, and growth with size."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import torch
from contenders import our_step, ours
from timing import medians, peak_megabytes, shown, table

import flowzoo

CLOSED_FORM = ["nice", "nice-paper", "realnvp", "glow", "maf", "nsf", "unf", "umnn", "unf-paper"]


@torch.no_grad()
def inverses(options):
    rows = []
    for model in CLOSED_FORM:
        knobs = {"width": 128} if model == "unf-paper" else {}
        flow = ours(model, (1, 8, 8) if model == "glow" else 43, options.device, **knobs)
        jobs = {"sample": partial(flow.sample, 4096)}
        times = medians(jobs | {"score": partial(flow.log_prob, jobs["sample"]())}, options.rounds)
        ratio = times["sample"] / times["score"]
        rows.append((f"`{model}`", shown(times["score"]), shown(times["sample"]), f"{ratio:.1f}×"))
    return table(("Model", "`log_prob`", "`sample`", "Ratio"), rows)


def overheads(options):
    x = torch.randn(100_000 // (3 if options.quick else 1), 2)
    with tempfile.TemporaryDirectory() as folder:
        changes = {"trainer.max_epochs": 3, "data.val_fraction": 0.001, "data.infer": False}
        changes["trainer.accelerator"] = torch.device(options.device).type
        flowzoo.fit(x, "cnf-paper", out=folder, overrides=changes)
        spent = pd.read_csv(Path(folder, "history.csv")).diff().iloc[2:]
        bare = medians({0: our_step("cnf-paper", x[:32].to(options.device))})[0]
        step = (spent.seconds / spent.step).mean()
        program = Path(sys.executable).with_name("flowzoo")
        commands = {
            "torch": [sys.executable, "-c", "import torch"],
            "help": [program, "--help"],
            "unf-magic": [program, "sample", "unf-magic"],
            "nice-mnist": [program, "sample", "nice-mnist", "-o", Path(folder, "digits.png")],
        }
        run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        times = medians({k: partial(run, v) for k, v in commands.items()}, options.rounds, 0.4)
    floor = f"`import torch`, {shown(times['torch'])}"
    rows = [
        (
            "A step of `fit`, `cnf-paper`",
            shown(step),
            f"a bare loop, {shown(bare)}",
            f"+{shown(step - bare)}",
        ),
        ("`flowzoo --help`", shown(times["help"]), "", ""),
    ]
    for name in ("unf-magic", "nice-mnist"):
        ratio = f"{times[name] / times['torch']:.2f}×"
        rows.append((f"`flowzoo sample {name}`", shown(times[name]), floor, ratio))
    return table(("Work", "Time", "Beside", "Difference"), rows)


@torch.no_grad()
def growth(options):
    rows, most = [], 100_000 if options.quick else 1_000_000
    for model in ("unf", "cnf", "nsf", "realnvp"):
        flow = ours(model, 20, options.device)
        x = flow.sample(most)
        for name, work in {
            "log_prob": lambda n, f=flow, x=x: f.log_prob(x[:n]),
            "sample": flow.sample,
        }.items():
            times = medians({n: partial(work, n) for n in (most // 10, most)}, 2, 0.05)
            peak = f"{peak_megabytes(partial(work, most), options.device):.0f}"
            ratio = f"{times[most] / times[most // 10]:.1f}×"
            rows.append((f"`{model}` `{name}`", shown(times[most]), ratio, peak))
    header = "20 columns", f"{most:,} rows", "Against a tenth as many", "Peak MB, with the output"
    return table(header, rows)


def compiling(options):
    """With an empty cache, as on a first run."""
    x, rows = torch.randn(512, 10, device=options.device), []
    for model in ("maf",) if options.quick else ("maf", "nsf", "unf"):
        with torch.compiler.config.patch(force_disable_caches=True):
            jobs = {flag: our_step(model, x, compile=flag) for flag in (False, True)}
            start = time.perf_counter()
            jobs[True]()
            cost, times = time.perf_counter() - start, medians(jobs, options.rounds)
        gain = times[False] - times[True]
        steps = f"{round(cost / gain, -2):,.0f}" if gain > 0 else "never"
        rows.append((f"`{model}`", shown(times[False]), shown(times[True]), shown(cost), steps))
    return table(("Step, d = 10", "Eager", "Compiled", "Compiling", "Steps to repay it"), rows)


def nodes(options):
    x, rows = torch.randn(256, 5, device=options.device), []
    for width in (400, 6400):
        steps = (our_step("unf-paper", x, width=width, nodes=count) for count in (10, 100, 1000))
        peaks = [min(peak_megabytes(step, options.device) for _ in range(2)) for step in steps]
        rows.append((f"m = {width}", *(f"{peak:.0f}" for peak in peaks)))
    return table(("Peak MB of an `unf-paper` step", "Q = 10", "Q = 100", "Q = 1000"), rows)
