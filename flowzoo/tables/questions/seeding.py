"""Answers that do not depend on torch's generators, and what is drawn once for all of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch

from flowzoo.flow.flow import Flow

T = TypeVar("T")
_KEPT: WeakKeyDictionary[Flow, tuple[Any, dict[str, Any]]] = WeakKeyDictionary()


@contextmanager
def fixed_seed(device: torch.device) -> Iterator[None]:
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(0)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(0)
        yield


def drawn_once(flow: Flow, name: str, draw: Callable[[], T]) -> T:
    """What `draw` gives from a fixed seed. It is kept until the flow's weights change."""
    state = flow.device, [float(value.double().sum()) for value in flow.state_dict().values()]
    if flow not in _KEPT or _KEPT[flow][0] != state:
        _KEPT[flow] = state, {}
    if name not in (kept := _KEPT[flow][1]):
        with fixed_seed(flow.device):
            kept[name] = draw()
    return kept[name]
