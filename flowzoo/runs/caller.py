"""Borrowing the caller's process for a fit, and handing it back as it was."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TURN = threading.RLock()


@contextmanager
def borrowed_process() -> Iterator[None]:
    """Fits in several threads take turns, since each seeds the process's one random generator."""
    with _TURN, torch.random.fork_rng([]), _quiet_lightning():
        yield


@contextmanager
def _quiet_lightning() -> Iterator[None]:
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
