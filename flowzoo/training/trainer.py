"""Lightning's `Trainer`, from the config's `trainer` section."""

import inspect
import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.strategies import DDPStrategy

from flowzoo.config.settings import Facts, RunConfig
from flowzoo.errors import FlowzooError, unknown
from flowzoo.training.checkpoints import AtomicCheckpointIO
from flowzoo.training.processes import launched_layout

FEWEST_STEPS, FEWEST_VALIDATIONS = 300, 10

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
    if not re.fullmatch(r"\d+(:\d+){3}|None|\{.*", str(section.get("max_time"))):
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
    return f"{name}, {threads} thread{'s' * (threads > 1)}"


def is_first_process(section: dict[str, Any]) -> bool:
    """Lightning knows the rank as soon as it has a Trainer."""
    return make_trainer(section | {"max_epochs": 1}, []).is_global_zero


def settle_schedule(config: RunConfig, facts: Facts) -> None:
    """Replace each `auto` of the schedule by what suits the size of the training data."""
    rows, data, trainer = int(facts.rows), config.data, config.trainer
    if data.batch_size == "auto":
        data.batch_size = min(max(2 ** int(math.log2(rows / 16)), 32), 512)
    data.batch_size = min(data.batch_size, rows)
    if config.optim.weight_decay == "auto":
        # Discrete columns need sharper functions, and their noise already damps overfitting.
        strength = 1.5 if facts.discrete else 5
        crowding = math.sqrt((facts.columns + facts.context) / rows)
        config.optim.weight_decay = round(min(1, strength * crowding), 4)
    if trainer["max_epochs"] == "auto":
        steps, each = trainer.get("max_steps") or -1, rows // data.batch_size
        if steps < 0:
            steps = max(config.optim.effort * math.sqrt(rows), FEWEST_STEPS)
            if each > steps / FEWEST_VALIDATIONS and "limit_train_batches" not in trainer:
                # Each "epoch" then takes the next part of the shuffled rows.
                each = trainer["limit_train_batches"] = math.ceil(steps / FEWEST_VALIDATIONS)
        trainer["max_epochs"] = math.ceil(steps / each)
    interval, batches = trainer.get("val_check_interval"), rows // data.batch_size
    if type(interval) is int and trainer.get("check_val_every_n_epoch", 1) and interval > batches:
        raise FlowzooError(f"trainer.val_check_interval can be at most an epoch's {batches} steps.")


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
