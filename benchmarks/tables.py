"""Test log-likelihood on tables, and the time to reach the peer's best, beside zuko."""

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
from timing import table

import flowzoo

PEER_STEPS, PEER_EPOCHS, PEER_BATCH = 8000, 100, 256
SIZES = {"transforms": 3, "hidden_features": [128, 128]}
MODELS = ["unf", "cnf", "nice", "nsf", "maf", "realnvp", "bnaf", "umnn"]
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


def compare(options):
    """Everything runs once, one thing at a time."""
    flowzoo.fit(torch.randn(100, 2), progress=False)  # imports are not part of anyone's time
    cells = {}
    for folder in options.tables:
        found = {
            name: peer(name, folder, PEER_STEPS // (10 if options.quick else 1))
            for name in options.peers
        }
        for name, result in found.items():
            cells[f"zuko {name}", folder] = f"{result['test']:.2f} in {result['total']:.0f} s"
        best = max(found.values(), key=lambda result: result["test"])
        cells["The best of those reaches its best validation in", folder] = (
            f"{best['seconds']:.1f} s"
        )
        for model in options.models or MODELS:
            metrics, history = ours(model, folder)
            cell = f"{metrics['test']['log_prob']:.2f} in {metrics['fit_seconds']:.0f} s"
            for seconds in history.seconds[history.val_log_prob >= best["val"]][:1]:
                cell += f"; {best['seconds'] / seconds:.1f}× sooner"
            cells[f"`{model}`", folder] = cell
    titles = dict.fromkeys(title for title, _ in cells)
    rows = [(title, *(cells[title, folder] for folder in options.tables)) for title in titles]
    return table(("", *(folder.name for folder in options.tables)), rows)
