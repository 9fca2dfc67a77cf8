"""Choosing how to bend each column so that it becomes nearly normal."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Bend = dict[str, Tensor]
WORTHWHILE_NATS = 3  # over all rows, which a bend must gain to beat leaving a column straight


def _spread(y: Tensor) -> Tensor:
    return (y - y.nanmean(0)).square().nanmean(0).sqrt().clamp(min=torch.finfo(y.dtype).tiny)


def _joint_fit(y: Tensor, log_slope: Tensor, context: Tensor | None) -> Tensor:
    """The mean log-likelihood, up to a constant, if y and the context are jointly normal."""
    both = (y.flatten(1) if context is None else torch.cat([y.flatten(1), context], 1)).double()
    standard = ((both - both.nanmean(0)) / _spread(both)).nan_to_num()
    correlation = standard.T @ standard / len(both)
    correlation.diagonal().add_(1e-9 + (both.shape[1] / len(both)) ** 4)
    return (log_slope.nanmean(0) - _spread(y).log()).nansum() - correlation.slogdet()[1] / 2


def choose_bend(
    options: Sequence[Bend],
    bend: Callable[[Bend], tuple[Tensor, Tensor]],
    context: Tensor | None = None,
    together: Callable[[Bend], tuple[Tensor, Tensor]] | None = None,
    jointly: bool = True,
) -> Bend:
    """For each column, the option under which it is likeliest to be normal.

    Bending each column on its own can spoil a tight linear relation between them. If it does
    more harm than good, all stay straight.

    Args:
        options: each holds named parameters with a value for each column. The first is straight.
        bend: gives the bent rows under such parameters, and their log-slopes. NaN is skipped.
        context: what the columns may also be related to, (rows, values).
        together: like `bend`, but with the columns that are never bent too.
        jointly: whether to look at relations between the columns at all.
    """
    best, best_fit = options[0], None
    for option in options:
        y, log_slope = bend(option)
        fit = (log_slope.nanmean(0) - _spread(y).log()).nan_to_num()
        if best_fit is None:
            best_fit = fit + WORTHWHILE_NATS / len(y)
        best = {name: torch.where(fit > best_fit, option[name], best[name]) for name in best}
        best_fit = best_fit.maximum(fit)
    if not jointly:
        return best
    bent, straight = (_joint_fit(*(together or bend)(o), context) for o in (best, options[0]))
    return options[0] if straight > bent else best
