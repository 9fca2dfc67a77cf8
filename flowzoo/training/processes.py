"""What a run on several processes needs besides Lightning's DDP."""

import os
import threading
import time
from collections.abc import Iterator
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
