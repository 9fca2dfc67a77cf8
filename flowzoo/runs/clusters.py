"""Who starts a run's processes: torchrun, srun, or the run itself."""

import os

from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch import Trainer

from flowzoo.errors import FlowzooError

FIRST_SPECIAL_STEP = 0xFFFFFFF0  # SLURM's numbers for a batch script and for salloc's shell


def _srun_tasks() -> int:
    """A batch script has the job's variables too, but only srun starts tasks and sets a step."""
    step = os.environ.get("SLURM_STEP_ID", "")
    if SLURMEnvironment.detect() and step.isdecimal() and int(step) < FIRST_SPECIAL_STEP:
        return int(os.environ["SLURM_NTASKS"])
    return 0


def launched_layout() -> dict[str, int]:
    """The devices and nodes of the processes that torchrun or srun has started, if either has."""
    if TorchElasticEnvironment.detect():
        total, each = int(os.environ["WORLD_SIZE"]), int(os.environ["LOCAL_WORLD_SIZE"])
        return {"devices": each, "num_nodes": total // each}
    if (total := _srun_tasks()) > 1:
        nodes = int(os.environ.get("SLURM_NNODES", 1))
        return {"devices": total // nodes, "num_nodes": nodes}
    return {}


def environment() -> list[ClusterEnvironment]:
    """Lightning's plugin, where it would choose a wrong one: it takes any SLURM job for srun."""
    if TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return []
    # Its requeueing would go on from a checkpoint of its own.
    return [SLURMEnvironment(auto_requeue=False) if _srun_tasks() > 1 else LightningEnvironment()]


def starts_processes(trainer: Trainer) -> bool:
    """Whether the run needs more processes than this one, and nothing else has started them."""
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    return cluster is not None and not cluster.creates_processes_externally


def check_layout(trainer: Trainer) -> None:
    """Refuse to wait for processes that nobody starts."""
    asked = {"devices": trainer.num_devices, "num_nodes": trainer.num_nodes}
    if (launched := launched_layout()) and trainer.world_size > 1 and asked != launched:
        raise FlowzooError(
            "The launcher has started {devices} processes on each of {num_nodes} nodes. Leave out "
            "trainer.devices and trainer.num_nodes, or make them agree.".format(**launched)
        )
    if trainer.num_nodes > 1 and starts_processes(trainer) and "MASTER_ADDR" not in os.environ:
        raise FlowzooError(
            f"trainer.num_nodes={trainer.num_nodes} needs a launcher that starts flowzoo on each "
            "node. Put srun or torchrun before the command."
        )
