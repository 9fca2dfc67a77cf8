"""Which column makes a row odd: the one that, with another value, would make it least odd.

The other values come from the row's peers, which are its nearest samples or, under a conditional
model, samples for its context.
"""

import torch
from torch import Tensor

from flowzoo.tables.outliers.oddness import Oddness
from flowzoo.tables.outliers.peers import drawn_for

PEERS, STRANGERS, FEW_PEERS = 24, 8, 6  # strangers are any samples, in the place of peers
SUSPECTS, SCREENING_PEERS = 8, 2  # a wider table's columns are screened with these few peers first
CELLS_AT_ONCE = 1 << 21


def oddest_columns(oddness: Oddness, rows: Tensor, context: Tensor | None, odd: Tensor) -> Tensor:
    """Trying values costs many scores, so it is done only for the `odd` rows.

    For the others it is the column that lies farthest from the peers.
    """
    width, found = rows.shape[1], torch.zeros(len(rows), dtype=torch.long, device=rows.device)
    for chosen, method, tries in (
        (odd, _by_trial, max(SUSPECTS * PEERS, width * SCREENING_PEERS)),
        (~odd, _by_distance, FEW_PEERS),
    ):
        if width > 1 and chosen.any():
            for part in chosen.nonzero()[:, 0].split(max(1, CELLS_AT_ONCE // (width * tries))):
                given = None if context is None else context[part]
                found[part] = method(oddness, rows[part], given)
    return found


def _peers(oddness: Oddness, rows: Tensor, context: Tensor | None, count: int) -> Tensor:
    """(rows, count, columns)."""
    if oddness.neighbours is not None:
        return oddness.neighbours.samples[oddness.neighbours.nearest(rows, count)[1]]
    assert context is not None
    return drawn_for(oddness.flow, context, count)


def _by_distance(oddness: Oddness, rows: Tensor, context: Tensor | None) -> Tensor:
    peers, rows = _peers(oddness, rows, context, FEW_PEERS), rows[:, None]
    labelled = torch.tensor([c.labelled for c in oddness.codec.columns], device=rows.device)
    differs = (peers.isnan() != rows.isnan()) | (labelled & ((peers - rows).abs() > 0))
    offsets = torch.stack([(peers - rows).masked_fill(labelled, 0), differs])
    # The mean offset over the root of the mean square is 1 where all peers are off alike.
    apart = offsets.nanmean(2).square() / offsets.square().nanmean(2)
    return apart.nan_to_num().amax(0).argmax(1)


def _by_trial(oddness: Oddness, rows: Tensor, context: Tensor | None) -> Tensor:
    peers = _peers(oddness, rows, context, PEERS)
    if oddness.neighbours is not None:  # the nearest ones share a part of the fault
        anyone = oddness.neighbours.samples[:STRANGERS].expand(len(rows), -1, -1)
        peers = torch.cat([peers[:, : PEERS - STRANGERS], anyone], 1)
    suspects = torch.arange(rows.shape[1], device=rows.device).expand_as(rows)
    if rows.shape[1] > SUSPECTS:
        screened = _mended(oddness, rows, context, peers[:, :SCREENING_PEERS], suspects)
        suspects = screened.argsort(dim=1, stable=True)[:, :SUSPECTS]
    least, best = _mended(oddness, rows, context, peers, suspects).min(1)
    found = suspects.gather(1, best[:, None])[:, 0]
    if (hopeless := least.isinf()).any():  # no one cell gives these rows a density
        given = None if context is None else context[hopeless]
        found[hopeless] = _by_distance(oddness, rows[hopeless], given)
    return found


def _mended(
    oddness: Oddness, rows: Tensor, context: Tensor | None, peers: Tensor, suspects: Tensor
) -> Tensor:
    """(rows, suspects): the least oddness of the row with that column's value from a peer."""
    columns, least = torch.arange(rows.shape[1], device=rows.device), []
    for some in suspects.split(max(1, CELLS_AT_ONCE // peers.numel()), 1):
        swapped = (some[..., None] == columns)[:, :, None]
        tried = peers[:, None].where(swapped, rows[:, None, None])  # (rows, some, peers, columns)
        each = tried.shape[1] * tried.shape[2]
        given = None if context is None else context.repeat_interleave(each, 0)
        flat = oddness.codec.cells.with_copies(tried.flatten(0, 2))
        found = oddness(flat.to(rows.dtype), given, comparing=True)
        least.append(found.view(tried.shape[:3]).amin(2))
    return torch.cat(least, 1)
