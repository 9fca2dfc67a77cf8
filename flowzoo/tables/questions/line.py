"""Where one coordinate is left, a sum over an adaptive grid takes the place of random draws."""

import torch
from torch import Tensor

from flowzoo.tables.questions.boxes import Boxes

FIRST_POINTS, EVEN_POINTS, HALVED, MOST_ROUNDS = 64, 32, 64, 12
LARGEST_PIECE = 0.01  # of the whole mass
FARTHEST = 40.0  # `tamed` values, which stand for about 1e15


def summed(boxes: Boxes, start: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The middles of the grid's pieces, (rows, n, 1), their log-masses, and which rows are fine.

    From the points `start`, each round widens the grid and halves the pieces that may hold most.
    """
    line, log_prob = start[:, :0, 0], start[:, :0, 0]
    shares = torch.linspace(-0.25, 1.25, EVEN_POINTS, dtype=start.dtype, device=start.device)
    new = torch.cat([start[..., 0], torch.lerp(start.amin(1), start.amax(1), shares)], 1)
    for _ in range(MOST_ROUNDS):
        new = new.clamp(-FARTHEST, FARTHEST)
        line, order = torch.cat([line, new], 1).sort(1)
        log_prob = torch.cat([log_prob, boxes.log_prob(new[..., None])], 1).gather(1, order)
        middles = (line[:, 1:] + line[:, :-1]) / 2
        masses = log_prob[:, 1:].logaddexp(log_prob[:, :-1]) + (line.diff() / 2).log()
        length = line[:, -1:] - line[:, :1]
        beyond = log_prob[:, [0, -1]] + length.log()
        largest = torch.cat([masses, beyond], 1).amax(1) - masses.logsumexp(1)
        if (fine := largest.exp() < LARGEST_PIECE).all():
            break
        outer = [line[:, :1] - length / 4, line[:, -1:] + length / 4]
        new = torch.cat([middles.gather(1, masses.topk(HALVED).indices), *outer], 1)
    return middles[..., None], masses, fine
