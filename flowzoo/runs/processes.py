"""What a run on several processes needs besides Lightning's DDP."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lightning.fabric.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

PARENT = "FLOWZOO_PARENT"


def launched_layout() -> dict[str, int]:
    """The devices and nodes of the processes that torchrun or srun has started, if either has."""
    if TorchElasticEnvironment.detect():
        total, each = int(os.environ["WORLD_SIZE"]), int(os.environ["LOCAL_WORLD_SIZE"])
        return {"devices": each, "num_nodes": total // each}
    # A batch script has the job's variables too, but only srun starts the tasks and sets a step.
    if SLURMEnvironment.detect() and "SLURM_STEP_ID" in os.environ:
        total, nodes = int(os.environ["SLURM_NTASKS"]), int(os.environ.get("SLURM_NNODES", 1))
        return {"devices": total // nodes, "num_nodes": nodes}
    return {}


def is_child() -> bool:
    """Whether Lightning started this process as another rank of a flowzoo run."""
    return os.environ.get(PARENT, str(os.getpid())) != str(os.getpid())


@contextmanager
def tied_to_parent() -> Iterator[None]:
    """Ranks that Lightning starts end with the first, and do not wait for it for half an hour."""
    if is_child():
        threading.Thread(target=_watch, args=(int(os.environ[PARENT]),), daemon=True).start()
        yield
        return
    os.environ[PARENT] = str(os.getpid())
    try:
        yield
    finally:
        del os.environ[PARENT]


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


@contextmanager
def exiting_on_signals(unless: Callable[[], bool]) -> Iterator[None]:
    """Exit at once on SIGINT or SIGTERM, with the usual status.

    While the processes wait for each other in C++, Python runs no signal handler. But it still
    writes each signal's number to a socket, which a thread can read.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def listen() -> None:
        with reader:
            while number := reader.recv(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM) and not unless():
                    os._exit(0 if is_child() else 128 + number[0])

    threading.Thread(target=listen, daemon=True).start()
    before = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        writer.close()
