"""Answers that do not depend on torch's generators, and leave them as they were."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def fixed_seed(device: torch.device) -> Iterator[None]:
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(0)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(0)
        yield
