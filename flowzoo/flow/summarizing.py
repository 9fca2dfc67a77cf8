"""Running a summary network: in bounded memory, and once for a context that many rows share."""

import torch
from torch import Tensor

from flowzoo.flow.chain import rows_at_once
from flowzoo.flow.contracts import Summary


def summarized(summary: Summary, context: Tensor) -> Tensor:
    """The summary of each context, (..., size). One that is not finite gives NaN or infinity."""
    flat = context.reshape(-1, context.shape[-1])
    largest = flat.detach().abs().amax(1, keepdim=True)
    usable = largest.isfinite()
    flat = flat.where(usable, 0)  # or it would spoil the other rows' gradients
    if summary.training or flat.requires_grad or torch.compiler.is_compiling():
        values = summary(flat)
    else:
        distinct, places = _distinct(flat)
        parts = distinct.split(rows_at_once(summary.footprint, flat.device))
        values = torch.cat([summary(part) for part in parts])[places]
    return values.where(usable, largest).reshape(*context.shape[:-1], summary.size)


def _distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows with few repeats, and the place of each row among them.

    `torch.unique` over whole rows would cost more than a summary, so this sorts a weighted sum.
    """
    weights = torch.arange(1, rows.shape[1] + 1, device=rows.device).double().sin()
    order = (rows.double() * weights).sum(1).argsort()
    ordered = rows[order]
    new = (ordered != ordered.roll(1, 0)).any(1)
    new[:1] = True
    return ordered[new], (new.cumsum(0) - 1)[order.argsort()]
