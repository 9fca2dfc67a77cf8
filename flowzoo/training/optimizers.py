"""Optimizers and learning-rate schedules, from `OptimSettings`."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer
from torch.optim.adam import adam
from torch.optim.lr_scheduler import LambdaLR

from flowzoo.config.settings import OptimSettings
from flowzoo.errors import FlowzooError
from flowzoo.training.contracts import Objective

MUON_MOMENTUM = 0.95
MOST_ROWS = 320
LARGE_MATRIX = 1 << 20
LEAST_BFLOAT16_WORK = 1 << 19  # or the start of a bfloat16 product outweighs it


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def orthogonalize(matrices: Tensor) -> Tensor:
    """Five Newton–Schulz steps, which push each wide matrix's singular values toward one.

    The cost grows with the square of the rows, so many rows are taken in blocks.
    """
    count, rows, columns = matrices.shape
    if rows > MOST_ROWS:
        blocks = math.ceil(2 * rows / MOST_ROWS)
        padded = nn.functional.pad(matrices, (0, 0, 0, -rows % blocks))
        done = orthogonalize(padded.reshape(count * blocks, -1, columns))
        return done.view(count, -1, columns)[:, :rows]
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    large = x.numel() * x.shape[1] >= LEAST_BFLOAT16_WORK
    x = x.bfloat16() if large and has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrices.dtype)


class Muon(Optimizer):
    """Muon (Jordan et al. 2024) on linear and convolutional layers' weights, Adam on the rest.

    `torch.optim.Muon` takes one matrix at a time and always in bfloat16, and would need a second
    optimizer beside it. Here matrices of one shape share each product.
    """

    def __init__(
        self, matrices: list[Tensor], others: list[Tensor], settings: OptimSettings
    ) -> None:
        groups = [
            {"params": others, "lr": settings.lr, "weight_decay": 0.0},
            {"params": matrices, "lr": settings.muon_lr, "weight_decay": settings.weight_decay},
        ]
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        self._adam(self.param_groups[0])
        for group in self.param_groups[1:]:
            self._muon(group)
        return loss

    def _buffers(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros_like(weight)
        return [self.state[weight][name] for weight in weights]

    def _adam(self, group: dict[str, Any]) -> None:
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if not weights:
            return
        done = torch.tensor(float(group.get("step", 0)), device=weights[0].device)
        group["step"] = group.get("step", 0) + 1
        adam(
            weights,
            [weight.grad for weight in weights],
            self._buffers(weights, "mean"),
            self._buffers(weights, "square"),
            [],
            list(done.repeat(len(weights))),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=group["lr"],
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _muon(self, group: dict[str, Any]) -> None:
        alike = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                # A very large matrix gains nothing from company, and stays alone.
                alone = id(weight) if weight.numel() > LARGE_MATRIX else None
                alike[weight.shape, alone].append(weight)
        for (shape, _), weights in alike.items():
            grads, momenta = [w.grad for w in weights], self._buffers(weights, "momentum")
            torch._foreach_lerp_(momenta, grads, 1 - MUON_MOMENTUM)
            ahead = torch.stack(torch._foreach_lerp(grads, momenta, MUON_MOMENTUM)).flatten(2)
            # Blocks of rows are wide, whatever the shape of the whole.
            tall = ahead.shape[1] / ahead.shape[2] if ahead.shape[2] <= MOST_ROWS else 1
            update = orthogonalize(ahead.mT).mT if tall > 1 else orthogonalize(ahead)
            if group["weight_decay"]:
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            rate = group["lr"] * math.sqrt(max(1, tall))
            torch._foreach_add_(weights, update.reshape(-1, *shape).unbind(), alpha=-rate)


def make_optimizer(
    flow: nn.Module, settings: OptimSettings, fused: bool = True, objective: Objective | None = None
) -> Optimizer:
    """Under Adam and Muon, weight decay applies to the matrices of conditioners alone."""
    weights = [weight for weight in flow.parameters() if weight.requires_grad]
    if not weights:
        raise FlowzooError("This model has no weights to train. Raise model.depth.")
    if settings.weight_decay == "auto":
        raise FlowzooError("Only flowzoo.fit can choose the weight decay. Give a number.")
    if settings.name == "sgd":
        return SGD(weights, settings.lr, settings.momentum, weight_decay=settings.weight_decay)
    dense = {id(m.weight) for m in flow.modules() if isinstance(m, nn.Linear | nn.Conv2d)}
    matrices: list[Tensor] = [weight for weight in weights if id(weight) in dense]
    others: list[Tensor] = [weight for weight in weights if id(weight) not in dense]
    share, parts = (objective.side_decay, objective.side) if objective else (1, ())
    apart = {id(weight) for part in parts for weight in part.parameters() if share != 1}
    side = [weight for weight in matrices if id(weight) in apart]
    matrices = [weight for weight in matrices if id(weight) not in apart]
    optimizer: Optimizer
    if settings.name == "muon":
        optimizer = Muon(matrices, others, settings)
    else:
        groups: list[Any] = [{"params": others, "weight_decay": 0.0}, {"params": matrices}]
        optimizer = AdamW(groups, settings.lr, weight_decay=settings.weight_decay, fused=fused)
    if side:
        changes = {"params": side, "weight_decay": share * settings.weight_decay}
        optimizer.add_param_group(optimizer.param_groups[1] | changes)
    return optimizer


def one_cycle(optimizer: Optimizer, steps: float, warmup: float) -> LambdaLR:
    """Up in a line for the `warmup` share of the steps, then down to zero along a cosine."""
    rising = max(1.0, warmup * steps)

    def factor(step: int) -> float:
        if step < rising:
            return min(1.0, (step + 1) / rising)
        return (1 + math.cos(math.pi * min(1, (step - rising) / max(1, steps - rising)))) / 2

    return LambdaLR(optimizer, factor)
