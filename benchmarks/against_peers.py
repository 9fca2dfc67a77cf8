"""Training steps and sampling, beside zuko, normflows and UMNN."""

from functools import partial
from typing import NamedTuple

import contenders
import torch
from contenders import our_step, ours, peer_step, zuko_flow
from timing import medians, peak_megabytes, shown, table

ROWS = 4096


class Result(NamedTuple):
    work: str
    peer: str
    theirs: float
    ours: float
    memory: str

    @property
    def ratio(self):
        return self.theirs / self.ours


def _compare(peers, jobs, options):
    """Each of `jobs`, which maps a title to a job, against the fastest of `peers`."""
    times = medians(peers | jobs, options.rounds)
    peer = min(peers, key=times.get)
    theirs = peak_megabytes(peers[peer], options.device)
    for work, job in jobs.items():
        memory = f"{theirs:.0f} and {peak_megabytes(job, options.device):.0f}"
        yield Result(work, peer, times[peer], times[work], memory)


def unf_steps(options):
    for d, m, batch in [(2, 6400, 32), (5, 1600, 32), (10, 128, 512), (43, 128, 256)]:
        x = torch.randn(batch, d, device=options.device)
        peers = {f"UMNN {s}": contenders.umnn_step(x, m, s) for s in ("CC", "CCParallel")}
        jobs = {
            f"`unf-paper` step, {rule}; d = {d}, m = {m}, batch {batch}": our_step(
                "unf-paper", x, width=m, quadrature=rule
            )
            for rule in ("rectangle", "exact")
        }
        yield from _compare(peers, jobs, options)


def table_steps(options):
    for model in ("maf", "nsf", "realnvp"):
        for d in (10, 43):
            x, work = torch.randn(512, d, device=options.device), f"`{model}` step, d = {d}"
            peer = {f"zuko {contenders.ZUKO[model][0]}": peer_step(*zuko_flow(model, d), x)}
            jobs = {f"{work}, Adam": our_step(model, x, "adam")}
            jobs[f"{work}, Muon"] = our_step(model, x)
            yield from _compare(peer, jobs, options)
            if model == "nsf":  # the one lead here that bfloat16 adds to
                peer = {"zuko NSF with autocast": peer_step(*zuko_flow(model, d), x, True)}
                yield from _compare(peer, {f"{work}, Adam": our_step(model, x, "adam")}, options)


def image_steps(options):
    def zuko_nice():
        return zuko_flow("nice", 784, transforms=4, hidden_features=[1000] * 5)

    for model, batch in [("nice-paper", 200), ("realnvp", 32), ("glow", 32)]:
        pixels = torch.randint(256, (batch, 1, 28, 28), dtype=torch.uint8, device=options.device)
        x, job = (pixels + 0.5) / 256, our_step(model, pixels)
        makers = {"normflows": partial(contenders.normflows_images, model)}
        if model == "nice-paper":
            x, makers = x.flatten(1), {"normflows": contenders.normflows_nice, "zuko": zuko_nice}
        for tuned in (False, True):
            suffix = " with autocast and fused Adam" if tuned else ""
            peers = {n + suffix: peer_step(*make(), x, tuned, tuned) for n, make in makers.items()}
            work = f"`{model}` step, 28 × 28, batch {batch}"
            yield from _compare(peers, {work: job}, options)


@torch.no_grad()
def sampling(options):
    """A peer too slow for all the rows draws fewer, and its time is scaled up."""
    few = 4 if options.quick else 1
    peer_rows = {"maf": ROWS, "nsf": ROWS // few, "cnf": 256 // few, "unf": 32 // few}
    for model, rows in peer_rows.items():
        flow, (peer, _) = ours(model, 43, options.device), zuko_flow(model, 43)
        scaled = f", scaled up from {rows} rows" if rows < ROWS else ""
        name = f"zuko {contenders.ZUKO[model][0]}{scaled}"
        draw, memory = partial(peer.to(options.device)().sample, (rows,)), []

        def theirs(draw=draw, memory=memory):  # so slow that it is weighed as it warms up
            memory.append(draw() if memory else peak_megabytes(draw, options.device))

        job = partial(flow.sample, ROWS)
        times = medians({"theirs": theirs, "ours": job}, options.rounds)
        both = f"{memory[0]:.0f} and {peak_megabytes(job, options.device):.0f}"
        work = f"`{model}`, {ROWS:,} samples, d = 43"
        yield Result(work, name, times["theirs"] * ROWS / rows, times["ours"], both)


def results(options):
    return [r for part in (unf_steps, table_steps, image_steps, sampling) for r in part(options)]


def as_table(found):
    header = "Work", "Fastest peer", "Its time", "Ours", "Ratio", "Peak MB, its and ours"
    rows = [
        (r.work, r.peer, shown(r.theirs), shown(r.ours), f"{r.ratio:,.1f}×", r.memory)
        for r in found
    ]
    return table(header, rows)


def plot(found, path):
    from matplotlib.figure import Figure

    found = found[::-1]
    figure = Figure((10, 0.22 * len(found) + 0.9), layout="constrained")
    axes, places = figure.subplots(), range(len(found))
    axes.barh(places, [r.ratio - 1 for r in found], left=1, color="#1f6fb2")
    labels = [f"{r.work} ({r.peer})".replace("`", "") for r in found]
    axes.set_yticks(places, labels, fontsize=8)
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer", ylim=(-1, len(found)))
    axes.set_xlim(left=0.5)
    axes.grid(axis="x", alpha=0.3)
    figure.savefig(path, dpi=100)
