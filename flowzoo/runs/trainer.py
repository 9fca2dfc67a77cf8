"""Lightning's `Trainer`, from the config's `trainer` section."""

import inspect
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.strategies import DDPStrategy

from flowzoo.errors import FlowzooError, unknown
from flowzoo.runs.checkpoints import AtomicCheckpointIO
from flowzoo.runs.processes import launched_layout

# flowzoo has its own bar, history and checkpoint, since Lightning's cost a millisecond a step.
FIXED = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}


def check_trainer(section: dict[str, Any]) -> None:
    """Refuse what Lightning would only stumble over later, or without naming the cause."""
    known = set(inspect.signature(Trainer).parameters) - {*FIXED, "callbacks", "plugins"}
    for key in section:
        if key not in known:
            raise unknown("key", f"trainer.{key}", [f"trainer.{name}" for name in known])
    for key in ("max_epochs", "max_steps"):
        value = section.get(key)
        if not (value is None or type(value) is int or (key, value) == ("max_epochs", "auto")):
            raise FlowzooError(f"trainer.{key} must be a whole number, not {value!r}.")
    limit = section.get("max_time")
    if not (isinstance(limit, dict | None) or re.fullmatch(r"\d+(:\d+){3}", str(limit))):
        raise FlowzooError("trainer.max_time has the form DD:HH:MM:SS, such as 00:00:10:00.")
    for key in ("accumulate_grad_batches", "limit_val_batches", "limit_train_batches"):
        if section.get(key) == 0:
            raise FlowzooError(f"trainer.{key} must be above zero.")


def hardware(device: torch.device) -> str:
    """What one process runs on."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    name = torch.cpu.get_capabilities().get("cpu_name") or "CPU"
    return f"{name}, {threads} thread{'s' if threads > 1 else ''}"


def is_first_process(section: dict[str, Any]) -> bool:
    """Lightning knows the rank as soon as it has a Trainer."""
    return make_trainer(section | {"max_epochs": 1}, []).is_global_zero


def make_trainer(section: dict[str, Any], callbacks: list[Callback]) -> Trainer:
    defaults = {
        # Not "auto": Apple's GPUs have no float64, which the codec needs.
        "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
        "devices": 1,
        "num_sanity_val_steps": -1,  # so that the untrained weights are a candidate too
    }
    settings: dict[str, Any] = defaults | launched_layout() | section | FIXED
    try:
        trainer = Trainer(**settings, callbacks=callbacks, plugins=[AtomicCheckpointIO()])
        if (
            trainer.world_size > 1
            and type(trainer.strategy) is DDPStrategy
            and "strategy" not in section
        ):
            # No step changes a buffer, and a whitening matrix is large to send at each one.
            settings["strategy"] = DDPStrategy(broadcast_buffers=False)
            trainer = Trainer(**settings, callbacks=callbacks, plugins=[AtomicCheckpointIO()])
        return trainer
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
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
