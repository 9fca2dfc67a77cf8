"""Speed beside the peers, on the CPU. Prints the table of docs/performance.md.

python benchmarks/speed.py [unf] [nice] [overhead] [startup]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import normflows
import pandas as pd
import torch
import UMNN
import zuko
from timing import machine, medians, stepper

import flowzoo
from flowzoo.config.settings import OptimSettings
from flowzoo.training.optimizers import has_bfloat16, make_optimizer


def row(work, peer, theirs, ours):
    print(
        f"| {work} | {peer}: {theirs * 1e3:.1f} ms | {ours * 1e3:.1f} ms | {theirs / ours:.1f}× |"
    )


def our_step(flow, x, bfloat16=False, **optim):
    flow.initialize(x)
    for part in flow.train().modules():
        if isinstance(part, flowzoo.Conditioner):
            part.low_precision = bfloat16

    def loss():
        noise = torch.rand(x.shape) if flow.codec.discrete else None
        return -flow.score(x, None, noise).mean()

    return stepper(loss, make_optimizer(flow, OptimSettings(**optim)))


def umnn_step(x, width, solver):
    """One hidden layer of `width` in the integrand. Its embedding is kept small, in its favour."""
    sizes = {"hidden_derivative": [width], "hidden_embedding": [64], "embedding_s": 4}
    flow = UMNN.UMNNMAFFlow(1, x.shape[1], nb_steps=50, solver=solver, **sizes)

    def loss():
        z, log_slope = flow.compute_log_jac_bis(x)
        return (z.square() / 2 - log_slope).sum(1).mean()

    return stepper(loss, torch.optim.SGD(flow.parameters(), 1e-6))


def unf():
    for features, width, batch in [(2, 6400, 32), (5, 1600, 32), (10, 128, 512), (43, 128, 256)]:
        x = torch.randn(batch, features)
        jobs = {solver: umnn_step(x, width, solver) for solver in ("CC", "CCParallel")}
        for rule in ("rectangle", "exact"):
            flow = flowzoo.build("unf-paper", features, width=width, quadrature=rule)
            jobs[rule] = our_step(flow, x, name="sgd", lr=1e-6)
        times = medians(jobs)
        solver = min(("CC", "CCParallel"), key=times.get)
        for rule in ("rectangle", "exact"):
            work = f"`unf-paper` step, {rule}; d = {features}, m = {width}, batch {batch}"
            row(work, f"UMNN {solver}", times[solver], times[rule])


def normflows_nice():
    layers = []
    for _ in range(4):
        net = normflows.nets.MLP([392, *[1000] * 5, 392], init_zeros=True)
        layers += [normflows.flows.AffineCouplingBlock(net, scale=False)]
        layers += [normflows.flows.Permute(784, "swap")]
    layers.append(normflows.flows.AffineConstFlow((784,), shift=False))
    flow = normflows.NormalizingFlow(normflows.distributions.DiagGaussian(784, False), layers)
    return flow, flow.forward_kld


def zuko_nice():
    additive = {"univariate": zuko.transforms.AdditiveTransform, "shapes": [()]}
    flow = zuko.flows.NICE(784, transforms=4, hidden_features=[1000] * 5, **additive)
    return flow, lambda x: -flow().log_prob(x).mean()


def nice():
    pixels = torch.randint(256, (200, 1, 28, 28), dtype=torch.uint8)
    x, bfloat16 = (pixels.flatten(1) + 0.5) / 256, has_bfloat16(torch.device("cpu"))
    jobs = {"ours": our_step(flowzoo.build("nice-paper", (1, 28, 28)), pixels, bfloat16, lr=1e-5)}
    for name, make in {"normflows": normflows_nice, "zuko": zuko_nice}.items():
        for tuned in (False, True):
            flow, loss = make()
            loss = torch.autocast("cpu", torch.bfloat16, enabled=tuned and bfloat16)(loss)
            optimizer = torch.optim.Adam(flow.parameters(), 1e-5, fused=tuned or None)
            jobs[name, tuned] = stepper(lambda loss=loss: loss(x), optimizer)
    times = medians(jobs, seconds=0.5)
    for tuned in (False, True):
        peer = min(("normflows", "zuko"), key=lambda name: times[name, tuned])
        label = f"{peer} with autocast and fused Adam" if tuned else peer
        row(
            "`nice-paper` step on MNIST's shape, batch 200",
            label,
            times[peer, tuned],
            times["ours"],
        )


def overhead():
    """What a whole run, with its folder and history, takes per step beyond a bare loop."""
    x = torch.randn(100_000, 2)
    with tempfile.TemporaryDirectory() as folder:
        changes = {"trainer.max_epochs": 3, "data.val_fraction": 0.001, "data.infer": False}
        flowzoo.fit(x, "cnf-paper", out=folder, overrides=changes)
        spent = pd.read_csv(Path(folder, "history.csv")).diff().iloc[2:]
    step = our_step(flowzoo.build("cnf-paper", 2), x[:32], name="sgd", lr=5e-4)
    bare, ours = medians({"bare": step})["bare"], (spent.seconds / spent.step).mean()
    print(
        f"| A step of `fit`, `cnf-paper` | bare loop: {bare * 1e3:.2f} ms | {ours * 1e3:.2f} ms "
        f"| +{(ours - bare) * 1e3:.2f} ms |"
    )


def startup():
    def command(*words):
        return lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL)

    program = Path(sys.executable).with_name("flowzoo")
    with tempfile.TemporaryDirectory() as folder:
        flowzoo.build("unf", 10).save(model := Path(folder, "model.safetensors"))
        jobs = {
            "help": command(program, "--help"),
            "torch": command(sys.executable, "-c", "import torch"),
            "sample": command(program, "sample", model),
        }
        times = medians(jobs, seconds=0.01)
    print(f"| `flowzoo --help` | | {times['help']:.2f} s | |")
    print(
        f"| `flowzoo sample`, 1000 rows of `unf` | `import torch`: {times['torch']:.2f} s "
        f"| {times['sample']:.2f} s | {times['sample'] / times['torch']:.2f}× as long |"
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"{machine()}; {time.strftime('%Y-%m-%d')}\n")
    print("| Work | Fastest peer | flowzoo | Ratio |\n|---|---|---|---|")
    for part in (unf, nice, overhead, startup):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
