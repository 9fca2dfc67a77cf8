"""`torch.compile` for the training step, as a speed-up that may be missing but never fails."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor


def compiled(score: Callable[..., Tensor], device: torch.device) -> Callable[..., Tensor]:
    """On CUDA the compiled step is also captured in a CUDA graph."""
    mode = "reduce-overhead" if device.type == "cuda" else None
    chosen = torch.compile(score, dynamic=False, mode=mode)

    def call(*batch: Tensor | None) -> Tensor:
        nonlocal chosen
        try:
            return chosen(*batch)
        except torch._dynamo.exc.TorchDynamoException as error:
            cause = str(error).strip().partition("\n")[0]
            warnings.warn(
                f"Compiling failed, so training goes on without it: {cause}", stacklevel=1
            )
            chosen = score
            return score(*batch)

    return call
