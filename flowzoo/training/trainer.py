"""Lightning's `Trainer`, from the config's `trainer` section."""

import inspect
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer

from flowzoo.config.settings import RunConfig
from flowzoo.errors import FlowzooError, unknown
from flowzoo.training.callbacks import AtomicCheckpointIO

# flowzoo has its own bar, history and checkpoint, since Lightning's cost a millisecond a step.
FIXED = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}


def check_trainer(section: dict[str, Any]) -> None:
    known = set(inspect.signature(Trainer).parameters) - {*FIXED, "callbacks", "plugins"}
    for key in section:
        if key not in known:
            raise unknown("key", f"trainer.{key}", [f"trainer.{name}" for name in known])
    for key in ("max_epochs", "max_steps"):
        value = section.get(key)
        if not (value is None or type(value) is int or (key, value) == ("max_epochs", "auto")):
            raise FlowzooError(f"trainer.{key} must be a whole number, not {value!r}.")


def settle_schedule(config: RunConfig, rows: int) -> None:
    """Replace `auto` in the batch size and the number of epochs, by the number of training rows."""
    if config.data.batch_size == "auto":
        config.data.batch_size = min(max(2 ** int(math.log2(rows / 16)), 32), 512)
    config.data.batch_size = min(config.data.batch_size, rows)
    if config.trainer["max_epochs"] == "auto":
        steps = config.trainer.get("max_steps") or -1
        steps = steps if steps > 0 else max(20 * math.sqrt(rows), 300)
        config.trainer["max_epochs"] = math.ceil(steps / (rows // config.data.batch_size))


def make_trainer(section: dict[str, Any], callbacks: list[Callback]) -> Trainer:
    defaults = {
        # Not "auto": Apple's GPUs have no float64, which the codec needs.
        "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
        "devices": 1,
        "num_sanity_val_steps": -1,  # so that the untrained weights are a candidate too
    }
    try:
        return Trainer(
            **(defaults | section | FIXED), callbacks=callbacks, plugins=[AtomicCheckpointIO()]
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise FlowzooError(f"Lightning refuses the trainer settings: {error}") from error


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's tips and advice, which are about choices that flowzoo has made."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"lightning\.")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
