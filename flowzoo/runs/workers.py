"""Training on several devices where Lightning has no script to run again, as in a notebook.

Each rank is a new process that is sent the job. A fork would fail once CUDA or OpenMP had run.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch import Trainer

from flowzoo.errors import FlowzooError
from flowzoo.files import replacing
from flowzoo.registry.discovery import register, registered
from flowzoo.runs.caller import borrowed_process
from flowzoo.runs.clusters import starts_processes
from flowzoo.runs.processes import parent_variables
from flowzoo.runs.trainer import WorkerStrategy

PROGRAM = "import flowzoo.runs.workers as workers; workers.work()"

T = TypeVar("T")


def needs_workers(trainer: Trainer) -> bool:
    return isinstance(trainer.strategy, WorkerStrategy) and starts_processes(trainer)


def in_workers(job: Callable[[], T], trainer: Trainer) -> T:
    """What `job` returns, raises and warns of in the first of a process for each device."""
    import cloudpickle

    if trainer.num_nodes > 1:
        raise FlowzooError("Several nodes need a script, started by srun or torchrun.")
    state = registered(), torch.get_default_dtype(), torch.get_rng_state()
    try:
        sent = cloudpickle.dumps((job, *state))
    except (pickle.PicklingError, TypeError) as error:
        raise FlowzooError(
            f"Cannot send the run to other processes: {error}. Use a script, or one device."
        ) from error
    with tempfile.TemporaryDirectory() as folder:
        _supervise(sent, folder, trainer.num_devices)
        answers = [pickle.loads(path.read_bytes()) for path in sorted(Path(folder).glob("[0-9]*"))]
    if not answers:
        raise FlowzooError("A training process ended before the run did. See what it printed.")
    result, warned = answers[0]
    for warning in warned:
        warnings.warn(warning, stacklevel=1)
    if isinstance(result, FlowzooError):
        raise result
    return result


def _supervise(job: bytes, folder: str, count: int) -> None:
    """Start the workers, and pass on what they print until all have ended."""
    variables = {"OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // count))}
    variables |= {**os.environ, **parent_variables(), "NODE_RANK": "0"}
    variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port())}
    variables |= {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"}
    reader, writer = os.pipe()
    workers = [
        subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM, folder],
            env=variables | {"LOCAL_RANK": str(rank)},
            stdin=subprocess.PIPE,
            stdout=writer,
            stderr=writer,
            start_new_session=True,  # or Ctrl-C would reach them twice, and they would not save
        )
        for rank in range(count)
    ]
    os.close(writer)

    def attend(worker: Any) -> None:
        worker.communicate(job)
        for other in workers if worker.returncode else ():
            other.kill()

    attendants = [threading.Thread(target=attend, args=(w,), daemon=True) for w in workers]
    with os.fdopen(reader, encoding="utf-8", errors="replace") as printed:
        try:
            for attendant in attendants:
                attendant.start()
            _relay(printed)
        except BaseException:
            for worker in workers:
                worker.terminate()
            _relay(printed)  # while they write their checkpoint
            raise
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def _relay(printed: Any) -> None:
    for line in printed:
        print(line, end="", file=sys.stderr, flush=True)


def work() -> None:
    """A worker's program. The first rank leaves its result, and any rank its error."""
    import cloudpickle

    job, plugins, dtype, random_state = pickle.load(sys.stdin.buffer)
    for plugin, package in plugins:
        register(plugin, package)
    torch.set_default_dtype(dtype)
    torch.set_rng_state(random_state)
    with warnings.catch_warnings(record=True) as caught, borrowed_process():
        try:
            result = job()
        except FlowzooError as error:
            result = error
    rank, failed = os.environ["LOCAL_RANK"], isinstance(result, FlowzooError)
    if failed or rank == "0":
        with replacing(Path(sys.argv[1], rank)) as draft:
            draft.write_bytes(cloudpickle.dumps((result, [item.message for item in caught])))
    sys.exit(int(failed))
