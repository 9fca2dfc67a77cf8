"""`torch.compile` for the training step, as a speed-up that may be missing but never fails."""

import warnings
from collections.abc import Callable

import torch
from lightning.pytorch import Trainer
from torch import Tensor

REPAID_STEPS = 15_000


def repays(trainer: Trainer) -> bool:
    """Whether this run is long enough, on the only setup where that has been measured."""
    measured = trainer.strategy.root_device.type == "cpu" and trainer.world_size == 1
    return measured and trainer.estimated_stepping_batches >= REPAID_STEPS


def compiled(
    score: Callable[..., Tensor], device: torch.device, quiet: bool
) -> Callable[..., Tensor]:
    """On CUDA the compiled step is also captured in a CUDA graph."""
    mode = "reduce-overhead" if device.type == "cuda" else None
    chosen = torch.compile(score, dynamic=False, mode=mode)

    def call(*batch: object) -> Tensor:
        nonlocal chosen
        try:
            return chosen(*batch)
        except torch._dynamo.exc.TorchDynamoException as error:
            cause = str(error).strip().partition("\n")[0]
            if not quiet:
                warnings.warn(
                    f"Compiling failed, so training goes on without it: {cause}", stacklevel=1
                )
            chosen = score
            return score(*batch)

    return call
