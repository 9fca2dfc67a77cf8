"""From how odd a row is to its p-value, by its rank among rows that the model never trained on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from flowzoo.errors import FlowzooError

METHOD = 1
"""Changes whenever a medium's oddness does, since stored quantiles fit only their own."""
TIE = 2e-4  # oddnesses that differ by less are the same but for rounding
EVEN_KNOTS, TAIL_KNOTS, DIGITS = 50, 30, 7
TAIL_ROWS = 20  # the oddest rows, whose spacing sets how fast p-values fall beyond them
USUAL_TAIL, USUAL_TAIL_ROWS = 0.18, 4  # that spacing before any row is seen, and its weight
TALLIED = 0.01
HOW_TO_CALIBRATE = (
    "Give it rows that it was not trained on: flowzoo calibrate MODEL DATA -o NEW.safetensors "
    "(a run folder needs no DATA), or in Python flowzoo.calibrate(model, data, out=...)."
)


@dataclass
class Calibration:
    """All that a p-value needs besides the model. Its fields are JSON, for the model file.

    Attributes:
        knots: quantiles of the held-out rows' oddness, rising.
        shares: for each knot, the chance that a new row is at least as odd.
        tail: beyond the last knot, the oddness over which that chance falls by a factor of e.
        rows: how many rows the model and these quantiles have seen together.
        fitted: the numbers with which the medium computes oddness.
    """

    knots: list[float]
    shares: list[float]
    tail: float
    rows: int
    fitted: dict[str, Any]
    method: int = METHOD

    def __post_init__(self) -> None:
        knots, shares = np.array([self.knots, self.shares], float)
        ordered = (np.diff(knots) >= 0).all() and (np.diff(shares) <= 0).all()
        if not (ordered and 0 < shares[-1] <= shares[0] <= 1 and self.tail > 0 < self.rows):
            raise ValueError("its quantiles for outliers are out of order")

    @classmethod
    def restore(cls, fields: dict[str, Any]) -> "Calibration | None":
        """None for one that another method made."""
        return cls(**fields) if fields.get("method") == METHOD else None

    @classmethod
    def of(
        cls, oddness: Tensor, weight: Tensor | None, rows: int, fitted: dict[str, Any]
    ) -> "Calibration":
        """From the oddness of held-out rows. Those to which the model gives no density count."""
        odd = oddness.double().cpu().numpy()
        weights = np.ones(len(odd)) if weight is None else weight.double().cpu().numpy()
        possible = np.isfinite(odd)
        if not possible.any():
            raise FlowzooError("The model gives none of the held-out rows a density.")
        values, place = np.unique(odd[possible], return_inverse=True)
        as_odd = np.bincount(place, weights[possible])[::-1].cumsum()[::-1]
        # A new row is one more among them, so the k-th oddest of n has k / (n + 1) beyond it.
        new_row = np.square(weights).sum() / weights.sum()
        shares = (as_odd + weights[~possible].sum()) / (weights.sum() + new_row)
        levels = np.r_[np.linspace(0, 1, EVEN_KNOTS), np.geomspace(shares[-1], 1, TAIL_KNOTS)]
        # The knots on both sides of each level, which keeps the step at a value that rows share.
        after = np.searchsorted(-shares, -levels)
        kept = np.unique(np.r_[after - 1, after].clip(0, len(values) - 1))
        knots = stored(values[kept])
        return cls(knots, stored(shares[kept]), _tail(values), rows, fitted)

    def p_values(self, oddness: Tensor) -> Tensor:
        """float64, on the CPU. Rows that tie count as being at least as odd as each other."""
        odd = oddness.double().cpu().numpy() - TIE
        within = np.interp(odd, self.knots, np.log(self.shares), left=0)
        return torch.from_numpy(np.exp(within - (odd - self.knots[-1]).clip(0) / self.tail))

    def tensor(self, name: str, *shape: int, device: torch.device) -> Tensor:
        try:
            values = torch.tensor(self.fitted[name], dtype=torch.float64, device=device)
            return values.view(shape)
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise FlowzooError(
                f"What this model keeps for outliers is damaged. {HOW_TO_CALIBRATE}"
            ) from error


def _tail(values: np.ndarray) -> float:
    """The mean excess of the oddest few, from their median so that no wild row sets it."""
    top = values[-min(TAIL_ROWS, len(values) // 2) - 1 :]
    excess = top[1:] - top[0]
    found = np.median(excess) / np.log(2) if len(excess) else 0
    total = len(excess) * found + USUAL_TAIL_ROWS * USUAL_TAIL
    return stored(np.array(total / (len(excess) + USUAL_TAIL_ROWS)))[0]


def stored(values: Tensor | np.ndarray) -> list[float]:
    """Flat, and with no more digits than matter."""
    return [float(f"{value:.{DIGITS}g}") for value in values.flatten().tolist()]


@dataclass
class Tally:
    """Counts small p-values, to set them beside what chance would give."""

    rows: int = 0
    odd: int = 0

    def add(self, p_values: np.ndarray) -> None:
        self.rows += len(p_values)
        self.odd += int((p_values < TALLIED).sum())

    def words(self, what: str) -> str:
        return (
            f"{self.odd:,} of {self.rows:,} {what} have a p_value below {TALLIED}. "
            f"Chance alone would give about {self.rows * TALLIED:,.0f}."
        )


class Latent(NamedTuple):
    """z, and in float64 the log-densities of z and of x. Those are NaN where x is not finite."""

    z: Tensor
    log_prior: Tensor
    log_prob: Tensor


def latent_of(flow: Any, x: Tensor, context: Tensor | None) -> Latent:
    """For one chunk of encoded rows, and their encoded context."""
    x = flow.cast(x)
    finite = x.flatten(1).isfinite().all(1)
    if context is not None:
        finite, context = finite & context.isfinite().all(1), context.nan_to_num(1, 1, 1)
    with torch.autocast(flow.device.type, enabled=False):
        z, log_det = flow.transform(x.nan_to_num(1, 1, 1), context)
        log_prior = flow.prior(context).log_prob(z).double().where(finite, torch.nan)
    return Latent(z, log_prior, log_prior + log_det)


def calibration_of(flow: Any) -> Calibration:
    if flow.calibration is None:
        raise FlowzooError(
            "This model has no calibration for outliers, since it is from another version of "
            f"flowzoo or not from fit. {HOW_TO_CALIBRATE}"
        )
    return flow.calibration


@contextmanager
def evaluating(flow: nn.Module) -> Iterator[None]:
    """Without dropout or gradients, whatever mode the flow is in."""
    training = flow.training
    try:
        with torch.no_grad():
            flow.eval()
            yield
    finally:
        flow.train(training)
