"""Lightning's `Trainer`, from the config's `trainer` section."""

import inspect
import os
import re
import sys
import threading
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.strategies import DDPStrategy

from flowzoo.errors import FlowzooError, unknown
from flowzoo.runs.checkpoints import AtomicCheckpointIO
from flowzoo.runs.clusters import check_layout, environment, launched_layout

# flowzoo has its own bar, history and checkpoint, since Lightning's cost a millisecond a step.
FIXED = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}
# Lightning's would leave the best weights and the history behind in the processes that it starts.
WORKER_STRATEGIES = ("ddp_notebook", "ddp_fork", "ddp_spawn")


class WorkerStrategy(DDPStrategy):
    """DDP among processes that `flowzoo.runs.workers` starts."""

    def _configure_launcher(self) -> None:
        pass


class _Trainer(Trainer):
    """Under SLURM, Lightning would go on from any hpc_ckpt_*.ckpt in its root folder."""

    @property
    def default_root_dir(self) -> str:
        return os.devnull

    @property
    def log_dir(self) -> str:
        return super().default_root_dir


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


def trial_trainer(section: dict[str, Any]) -> Trainer:
    """For the rank and the number of processes, which Lightning knows once it has a Trainer."""
    check_trainer(section)
    return make_trainer(section | {"max_epochs": 1}, [])


def _can_run_again() -> bool:
    """Whether this is a script that would come to the same fit in another process."""
    interactive = hasattr(sys, "ps1") or sys.flags.interactive
    script = os.path.isfile(getattr(sys.modules["__main__"], "__file__", ""))  # noqa: PTH113
    return script and not interactive and threading.current_thread() is threading.main_thread()


def make_trainer(section: dict[str, Any], callbacks: list[Callback]) -> Trainer:
    defaults = {
        # Not "auto": Apple's GPUs have no float64, which the codec needs.
        "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
        "devices": 1,
        "num_sanity_val_steps": -1,  # so that the untrained weights are a candidate too
    }
    settings: dict[str, Any] = defaults | launched_layout() | section | FIXED
    strategy = str(settings.get("strategy", "auto"))
    forks = strategy.startswith(WORKER_STRATEGIES)

    def made(strategy: Any) -> Trainer:
        plugins: list[Any] = [AtomicCheckpointIO(), *environment()]
        return _Trainer(**settings | {"strategy": strategy}, callbacks=callbacks, plugins=plugins)

    try:
        if forks or strategy in ("auto", "ddp"):
            # No step changes a buffer, and a whitening matrix is large to send at each one.
            options: dict[str, Any] = {"broadcast_buffers": False}
            options["find_unused_parameters"] = strategy.endswith("_true")
            trainer = made(WorkerStrategy(**options))
            if trainer.num_devices * trainer.num_nodes == 1:
                trainer = made("auto")
            elif _can_run_again() and not forks:
                trainer = made(DDPStrategy(**options))
        else:
            trainer = made(settings["strategy"])
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise FlowzooError(f"Lightning refuses the trainer settings: {error}") from error
    check_layout(trainer)
    return trainer
