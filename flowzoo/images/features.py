"""An image's features: the brightness of its patches, and a few figures of colour and texture."""

from itertools import product

import torch
from torch.nn.functional import adaptive_avg_pool2d

from flowzoo.data.dataset import Rows
from flowzoo.data.features import Feature, Features

PATCHES_IN_A_ROW = 6


def image_features(rows: Rows) -> Features:
    pixels = rows.values.float()
    whole = {
        "contrast": (pixels - pixels.mean((1, 2, 3), keepdim=True)).abs(),
        "colourfulness": (pixels - pixels.mean(1, keepdim=True)).abs(),
        "vertical roughness": pixels.diff(dim=2).abs(),
        "horizontal roughness": pixels.diff(dim=3).abs(),
        "black pixels": (pixels == 0).float(),
        "white pixels": (pixels == 255).float(),
    }
    named = {name: part.flatten(1).mean(1) for name, part in whole.items() if part.numel()}
    named |= {f"channel {i + 1}": mean for i, mean in enumerate(pixels.mean((2, 3)).T)}
    down, across = (min(PATCHES_IN_A_ROW, side) for side in pixels.shape[2:])
    patches = adaptive_avg_pool2d(pixels.mean(1), (down, across))
    for i, j in product(range(down), range(across)):
        named[f"patch ({i + 1}, {j + 1})"] = patches[:, i, j]
    columns = [Feature(name, "level") for name in named]
    values = list(named.values())
    if rows.context is not None:
        values += rows.context.T
        columns += [Feature("class", "level", given=True)] * rows.context.shape[1]
    return Features(torch.stack([part.double() for part in values], 1), columns)
