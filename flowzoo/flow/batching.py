"""Running a flow on any number of rows: in chunks, and with those that are not finite set aside."""

from collections.abc import Callable

import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.flow.chain import rows_at_once

Compute = Callable[[Tensor, Tensor | None], Tensor]


def over_rows(
    compute: Compute,
    rows: Tensor,
    shape: tuple[int, ...],
    context: Tensor | None,
    footprint: int,
    device: torch.device,
) -> Tensor:
    """Broadcast rows against the context, and compute on flat chunks of both."""
    batch = rows.shape[: rows.ndim - len(shape)]
    if context is not None:
        try:
            batch = torch.broadcast_tensors(
                torch.empty(*batch, 0), torch.empty(*context.shape[:-1], 0)
            )[0].shape[:-1]
        except RuntimeError:
            raise FlowzooError(
                f"There are {tuple(batch)} rows but {tuple(context.shape[:-1])} contexts."
            ) from None
        context = context.expand(*batch, -1).reshape(batch.numel(), context.shape[-1])
    rows = rows.expand(*batch, *shape).reshape(batch.numel(), *shape)
    count, size = len(rows), rows_at_once(footprint, device)
    if not count:  # one made-up row gives the result's shape, and no layer sees an empty batch
        rows = rows.new_ones(1, *shape)
        context = None if context is None else context.new_ones(1, context.shape[-1])
    results: list[Tensor] = []
    with torch.autocast(device.type, enabled=False):
        for i in range(0, len(rows), size):
            given = None if context is None else context[i : i + size].to(device)
            part = compute(rows[i : i + size].to(device), given)
            if torch.is_grad_enabled() or size >= len(rows):
                results.append(part)
            else:  # straight into the result, which is then held once
                results = results or [part.new_empty(len(rows), *part.shape[1:])]
                results[0][i : i + size] = part
    whole = results[0].contiguous() if len(results) == 1 else torch.cat(results)
    return whole[:count].reshape(batch + whole.shape[1:])


def blank(x: Tensor, rows: Tensor, value: float) -> Tensor:
    return x.masked_fill(rows.view(-1, *[1] * (x.ndim - 1)), value)


def finite(x: Tensor, context: Tensor | None) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
    """Swap rows that are not finite for ones, so that they cannot spoil the others' gradients.

    Also returns which rows held NaN, and which were swapped.
    """
    largest = x.detach().flatten(1).abs().amax(1)
    if context is not None:
        largest = largest.maximum(context.detach().abs().amax(1))
    unusable = ~largest.isfinite()
    context = None if context is None else blank(context, unusable, 1.0)
    return blank(x, unusable, 1.0), context, largest.isnan(), unusable
