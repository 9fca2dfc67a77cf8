"""Test log-likelihood on tables, and the time to reach the peer's best, beside zuko.

python benchmarks/tables.py FOLDER... [--models unf cnf nice] [--peers NSF-ReLU MAF-ELU ...]

Each folder holds train.csv, val.csv and test.csv. Everything runs once, one thing at a time.
"""

import argparse
import copy
import json
import math
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import zuko
from timing import machine

import flowzoo

PEER_STEPS, PEER_EPOCHS, PEER_BATCH = 8000, 100, 256
SIZES = {"transforms": 3, "hidden_features": [128, 128]}
# Neither activation is the better on every table. zuko's NICE has affine couplings.
PEERS = {
    f"{name}-{activation}": partial(
        getattr(zuko.flows, name), activation=getattr(torch.nn, activation), **SIZES
    )
    for name in ("NSF", "MAF", "NAF", "NICE")
    for activation in ("ReLU", "ELU")
}


def peer(name, folder, steps):
    """On standardized columns, with Adam under one cycle, keeping the best validation epoch."""
    start = time.perf_counter()
    frames = [pd.read_csv(folder / f"{split}.csv") for split in ("train", "val", "test")]
    mean, std = frames[0].mean(), frames[0].std()
    train, val, test = (torch.tensor(((f - mean) / std).to_numpy("float32")) for f in frames)
    torch.manual_seed(0)
    flow, each = PEERS[name](train.shape[1]), len(train) // PEER_BATCH
    epochs = min(math.ceil(steps / each), PEER_EPOCHS)
    optimizer = torch.optim.Adam(flow.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, epochs * each)

    @torch.no_grad()
    def score(rows):
        return flow().log_prob(rows).double().mean().item() - std.map(math.log).sum()

    best = {"val": -math.inf, "epoch": 0}
    for epoch in range(epochs):
        for batch in train[torch.randperm(len(train))].split(PEER_BATCH)[:each]:
            optimizer.zero_grad()
            (-flow().log_prob(batch).mean()).backward()
            optimizer.step()
            schedule.step()
        if (found := score(val)) > best["val"]:
            weights = copy.deepcopy(flow.state_dict())
            best = {"val": found, "epoch": epoch, "seconds": time.perf_counter() - start}
    flow.load_state_dict(weights)
    return best | {"test": score(test), "total": time.perf_counter() - start}


def ours(model, folder):
    with tempfile.TemporaryDirectory() as out:
        changes = {"data.infer": False, "data.test": folder / "test.csv"}
        flowzoo.fit(
            folder / "train.csv",
            model,
            val=folder / "val.csv",
            out=out,
            overrides=changes,
            progress=False,
        )
        return json.loads(Path(out, "metrics.json").read_text()), pd.read_csv(
            Path(out, "history.csv")
        )


def show(folder, model, val, test, seconds, sooner):
    cells = folder.name, model, f"{val:.2f}", f"{test:.2f}", f"{seconds:.0f}", sooner
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--models", nargs="*", default=["unf", "cnf", "nice"])
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--peer-steps", type=int, default=PEER_STEPS)
    arguments = parser.parse_args()
    flowzoo.fit(torch.randn(100, 2), progress=False)  # imports are not part of anyone's time
    print(machine(), "\n\n| Table | Model | Validation | Test | Seconds | To the peer's best |")
    print("|---|---|---|---|---|---|")
    for folder in arguments.folders:
        best = {"val": math.inf, "test": -math.inf}
        for name in arguments.peers:
            result = peer(name, folder, arguments.peer_steps)
            best = max(best, result, key=lambda result: result["test"])
            figures = result["val"], result["test"], result["total"]
            show(folder, f"zuko {name}", *figures, f"{result['seconds']:.1f} s")
        for model in arguments.models:
            metrics, history = ours(model, folder)
            reached = history.seconds[history.val_log_prob >= best["val"]].to_list()[:1]
            sooner = "".join(f"{t:.1f} s, {best['seconds'] / t:.1f}× sooner" for t in reached)
            val, test = (metrics[split]["log_prob"] for split in ("val", "test"))
            show(folder, f"`{model}`", val, test, metrics["fit_seconds"], sooner)
