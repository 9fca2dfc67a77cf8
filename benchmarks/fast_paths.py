"""What each hand-written gradient or kernel saves of a training step.

One that saves under a tenth everywhere is not worth its code.
"""

import statistics
import time
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple
from unittest.mock import patch

import torch
from contenders import our_step
from timing import shown, table

from flowzoo_plugins.maps import integrands
from flowzoo_plugins.numerics import elu_integral, products

SECONDS_PER_ROUND = 0.3
FEWEST_TURNS = 9


class FastPath(NamedTuple):
    function: type[torch.autograd.Function]
    off: AbstractContextManager
    on: AbstractContextManager = nullcontext()


PATHS = {
    "The integral's gradient": FastPath(
        elu_integral._MeanPhi, patch.object(elu_integral, "by_hand", lambda: False)
    ),
    "NumPy's sort": FastPath(
        integrands._NumpySort,
        patch.object(integrands, "_finite_first", lambda keys: keys.argsort(-1)),
    ),
    # Also on the processors where flowzoo leaves it off, which shows whether that is right.
    "oneDNN's product" if products._SUITS else "oneDNN's product, not used on this CPU": FastPath(
        products._Product,
        off=patch.object(products, "_SUITS", False),
        on=patch.object(products, "_SUITS", torch.backends.mkldnn.is_available()),
    ),
}


def _steps(device):
    """A title and a training step for each model, at the sizes of `against_peers`."""
    for model in ("unf", "cnf", "maf", "nsf", "realnvp"):
        for d in (10, 43):
            yield f"`{model}`, d = {d}", our_step(model, torch.randn(512, d, device=device))
    for d, m, batch in [(2, 6400, 32), (5, 1600, 32), (10, 128, 512), (43, 128, 256)]:
        x = torch.randn(batch, d, device=device)
        for rule in ("rectangle", "exact"):
            step = our_step("unf-paper", x, width=m, quadrature=rule)
            yield f"`unf-paper`, {rule}; d = {d}, m = {m}", step
    for model, batch in [("nice-paper", 200), ("realnvp", 32), ("glow", 32)]:
        pixels = torch.randint(256, (batch, 1, 28, 28), dtype=torch.uint8, device=device)
        yield f"`{model}`, 28 × 28", our_step(model, pixels)


def _calls(step, function, setting):
    with setting, patch.object(function, "apply", wraps=function.apply) as apply:
        step()
    return apply.called


def _cpu_seconds(step, setting):
    """The process's own time, which other work on the machine hardly changes."""
    with setting:
        start = time.process_time()
        step()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.process_time() - start


def _on_and_off(step, path, seconds):
    """The median time of a step with the path and without it. The two take turns."""
    if _calls(step, path.function, path.off):
        raise RuntimeError(f"{path.function.__name__} still runs when it is turned off.")
    on, off = [], []
    while len(on) < FEWEST_TURNS or sum(on) + sum(off) < seconds:
        on.append(_cpu_seconds(step, path.on))
        off.append(_cpu_seconds(step, path.off))
    return statistics.median(on), statistics.median(off)


def fast_paths(options):
    rows = {name: [] for name in PATHS}
    for work, step in _steps(options.device):
        for name, path in PATHS.items():
            if _calls(step, path.function, path.on):
                on, off = _on_and_off(step, path, options.rounds * SECONDS_PER_ROUND)
                rows[name].append((name, work, shown(off), shown(on), f"{1 - on / off:.0%}"))
    header = "Fast path", "Training step", "CPU time without", "With", "Saved"
    return table(header, [row for name in PATHS for row in rows[name]])
