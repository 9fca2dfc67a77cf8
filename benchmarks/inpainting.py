"""The mean squared error of inpainting MNIST's test digits, beside filling with the mean image.

python benchmarks/inpainting.py MODEL ROOT [COUNT]
"""

import sys
from pathlib import Path

import torch

import flowzoo
from flowzoo.images.inpaint import inpaint, named_mask
from flowzoo.registry import find

if __name__ == "__main__":
    torch.manual_seed(0)
    flow, splits = (
        flowzoo.load(sys.argv[1]),
        find("dataset", "mnist").value().load(Path(sys.argv[2])),
    )
    pixels, mean = splits.test[: int([*sys.argv[3:], 200][0])], splits.train.float().mean(0)
    print("| Mask | `flowzoo fill` | Mean image |\n|---|---|---|")
    for name in ("top", "bottom", "left", "right", "centre", "odd", "even", "random"):
        hidden = named_mask(name, pixels.shape)
        filled = torch.cat(list(inpaint(flow, pixels, hidden))).float()
        ours, plain = (((guess - pixels) / 255).square()[hidden].mean() for guess in (filled, mean))
        print(f"| {name} | {ours:.4f} | {plain:.4f} |")
