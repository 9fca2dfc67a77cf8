"""Every model at every size: through Python, and through the command line."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import contenders
import numpy as np
import pandas as pd
import torch
from timing import medians, shown, table
from torch.utils.flop_counter import FlopCounterMode

from flowzoo.registry import entries

MODELS = [entry.name for entry in entries("model") if entry.package == "flowzoo"]
IMAGES = {2: (1, 1, 2), 43: (1, 6, 8), 784: (1, 28, 28)}
PAPER_WIDTHS = {"unf-paper": {"width": 64}, "cnf-paper": {"width": 64}}
SLOW_PEERS = {"cnf", "bnaf", "unf", "umnn"}


def _seconds(job):
    start = time.perf_counter()
    job()
    first = time.perf_counter() - start
    return first if first > 0.25 else medians({0: job}, 1, 0.02)[0]


def _many(job, some, limit):
    """The time for 100,000 rows, given that of 256. Past `limit` it is scaled up from fewer: ~."""
    count, seconds = 256, some
    if some < limit:
        count, seconds = 4096, _seconds(partial(job, 4096))
    if seconds * 100_000 / count < limit:
        return shown(_seconds(partial(job, 100_000)))
    return "~" + shown(seconds * 100_000 / count)


def _floor(flow, x, rate):
    """The time of the matrix products alone, at the rate of a large one."""
    with (
        torch.backends.mkldnn.flags(False, allow_tf32=None),
        FlopCounterMode(display=False) as counter,
    ):
        flow.log_prob(x[:1])
    return counter.get_total_flops() * 256 / rate


def python(options):
    from flowzoo_plugins.numerics.products import product

    square, rows = torch.randn(1024, 1024, device=options.device), []
    rate = 2 * 1024**3 / medians({0: lambda: product(square, square)})[0]
    limit = 0.05 if options.quick else 0.8
    for model in options.models or MODELS:
        for d in options.sizes or ((2, 43) if options.quick else (2, 43, 784)):
            shape = IMAGES.get(d, (1, 1, d)) if model == "glow" else d
            knobs = PAPER_WIDTHS.get(model, {})
            flow = contenders.ours(model, shape, options.device, **knobs)
            with torch.no_grad():
                x = flow.sample(256)

                def score(count, flow=flow, x=x):
                    flow.log_prob(x[torch.arange(count) % 256] if count > 256 else x[:count])

                cells = []
                for job in (score, flow.sample):
                    one, some = (_seconds(partial(job, count)) for count in (1, 256))
                    cells += [
                        shown(one),
                        shown(some),
                        _many(job, some, limit * (1 if job is score else 2)),
                    ]
                floor, peer = _floor(flow, x, rate), ""
                if model in contenders.ZUKO and not (model in SLOW_PEERS and d > 43):
                    theirs = contenders.zuko_flow(model, d)[0].to(options.device)
                    peer = shown(_seconds(lambda f=theirs, x=x: f().log_prob(x.asinh())))
            step = _seconds(contenders.our_step(model, x, **knobs))
            rows.append((f"`{model}`", flow.features, shown(step), *cells, peer, shown(floor)))
            print(*rows[-1], file=sys.stderr)
    header = ["Model", "d", "Step, 256", "`log_prob`, 1", "256", "100,000"]
    header += ["`sample`, 1", "256", "100,000", "zuko's `log_prob`, 256", "Floor, 256"]
    return table(header, rows)


def _command(*words):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "flowzoo", *map(str, words)], check=True, capture_output=True
    )
    return shown(time.perf_counter() - start)


def commands(options):
    """`fit` takes 20 steps, so that its time is start-up, reading, initializing and the report."""
    rng, rows = np.random.default_rng(0), []
    sizes = [(2, 256), (43, 256), (784, 256), (2, 100_000), (43, 100_000), (784, 10_000)]
    for d, count in sizes[1:2] if options.quick else sizes:
        with tempfile.TemporaryDirectory() as scratch:
            data, gaps, one, out, run = (
                Path(scratch, name) for name in ("x.csv", "gaps.csv", "one.csv", "out.csv", "run")
            )
            frame = pd.DataFrame(rng.normal(size=(count, d)).cumsum(1).round(5)).add_prefix("c")
            frame.to_csv(data, index=False)
            frame[:1].to_csv(one, index=False)
            frame[:256].assign(c1=frame.c1[:256].mask(np.arange(256) < 32)).to_csv(
                gaps, index=False
            )
            cells = [
                _command("fit", data, "--out", run, "trainer.max_steps=20"),
                _command("score", run, one, "-o", out),
                _command("score", run, data, "-o", out),
                _command("sample", run, "-n", count, "-o", out),
                _command("fill", run, gaps, "-o", out),
            ]
            rows.append((f"{count:,} × {d}", *cells))
            print(*rows[-1], file=sys.stderr)
    header = "Rows × columns", "`fit`", "`score`, 1 row", "`score`", "`sample`", "`fill`, 32 cells"
    return table(header, rows)
