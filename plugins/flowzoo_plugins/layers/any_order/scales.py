"""The scale on which each column's values are about standard normal."""

import math

import torch
from torch import Tensor

from flowzoo import KeepsPrecision, choose_bend, coarse

QUANTILES = (0.001, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999)
STRAIGHT, BENDS = 8.0, (1 / 256, 1 / 32, 1 / 4, 1.5)  # in standard deviations
PARENTS, MOST_ANCHORED = 3, 256
TIGHT, WORTH_A_PARENT, TIGHTEST = 0.01, 0.8, 1e-4  # shares of the variance, and of the spread
FAR = 1e100  # beyond which asinh goes on in a line, so that its inverse cannot overflow


def _spread(values: Tensor) -> Tensor:
    spread = (values - values.nanmean(0)).square().nanmean(0).sqrt().nan_to_num()
    return spread.where(spread > 0, 1)


class Scales(KeepsPrecision):
    """t = (asinh((value − anchor − center) / scale) − mean) / std, in float64.

    The anchor is zero, or a linear function of earlier columns where that all but fixes the
    value. A network could not learn it to so many digits.

    Args:
        columns: how many there are.
        anchored: whether to look for such functions.
    """

    center: Tensor
    scale: Tensor
    mean: Tensor
    std: Tensor
    parents: Tensor
    weights: Tensor
    usual: Tensor

    def __init__(self, columns: int, anchored: bool) -> None:
        super().__init__()
        starts = {"center": 0.0, "scale": STRAIGHT, "mean": 0.0, "std": 1 / STRAIGHT, "usual": 0.0}
        for name, start in starts.items():
            self.register_buffer(name, torch.full((columns,), start, dtype=torch.float64))
        size = columns, PARENTS if anchored else 0
        self.register_buffer("parents", torch.zeros(size, dtype=torch.long))
        self.register_buffer("weights", torch.zeros(size, dtype=torch.float64))

    def initialize(
        self, values: Tensor, numbered: list[int], ranked: list[int], wanted: Tensor
    ) -> None:
        """Fit to the `wanted` cells of (rows, columns), which is NaN where a cell has no value."""
        whole = _spread(values)
        self.usual.copy_(coarse(values.nanmean(0).nan_to_num(), whole))
        if self.parents.shape[1] and len(ranked) <= MOST_ANCHORED:
            for column in numbered:
                self._anchor(values[wanted[:, column]], column, [i for i in ranked if i < column])
        values = (values - self.anchor(values, slice(None))).where(wanted, torch.nan)
        spread = coarse(_spread(values).maximum(TIGHTEST * whole))
        centers = values.nanquantile(values.new_tensor(QUANTILES), dim=0).nan_to_num()
        pairs = [(centers[len(centers) // 2], STRAIGHT), *((c, b) for c in centers for b in BENDS)]
        options = [{"center": coarse(c, b * spread), "scale": b * spread} for c, b in pairs]

        def bend(option: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            u = (values - option["center"]) / option["scale"]
            return u.asinh(), -u.square().log1p() / 2 - option["scale"].log()

        chosen = choose_bend(options, bend, jointly=False)
        bent = bend(chosen)[0]
        least = (spread / chosen["scale"]).asinh() / 20
        fitted = chosen | {
            "mean": bent.nanmean(0).nan_to_num(),
            "std": _spread(bent).maximum(least),
        }
        for name, value in fitted.items():
            getattr(self, name).copy_(value)

    def _anchor(self, values: Tensor, column: int, earlier: list[int]) -> None:
        """Regress on the best few earlier columns in turn, and keep that if it is tight."""
        rows = values[values[:, column].isfinite()]
        earlier = [
            i for i, whole in zip(earlier, rows[:, earlier].isfinite().all(0), strict=True) if whole
        ]
        if not earlier or len(rows) < 10 * PARENTS:
            return
        rows = rows - rows.mean(0)
        left, others, chosen = rows[:, column], rows[:, earlier], []
        least = TIGHTEST**2 * others.square().sum(0)
        for _ in range(PARENTS):
            sizes = others.square().sum(0)
            explained = ((left @ others).square() / sizes).where(sizes > least, 0)
            if not explained.max() > (1 - WORTH_A_PARENT) * left.square().sum():
                break
            chosen.append(earlier[best := int(explained.argmax())])
            axis = others[:, best] / sizes[best].sqrt()
            left, others = left - axis * (axis @ left), others - axis[:, None] * (axis @ others)
        if chosen and left.square().sum() < TIGHT * rows[:, column].square().sum():
            sizes = rows[:, chosen].norm(dim=0)
            weights = torch.linalg.lstsq(rows[:, chosen] / sizes, rows[:, column, None]).solution
            self.parents[column, : len(chosen)] = torch.tensor(chosen)
            self.weights[column, : len(chosen)] = weights[:, 0] / sizes

    def anchor(self, values: Tensor, at: slice) -> Tensor:
        """For the columns `at`, from the values of all."""
        parents = self.parents[at]
        return ((values[:, parents] - self.usual[parents]).nan_to_num() * self.weights[at]).sum(2)

    def forward(self, offsets: Tensor, at: slice | Tensor) -> tuple[Tensor, Tensor]:
        """t for values less their anchors, and log ∂t/∂value."""
        u = (offsets - self.center[at]) / self.scale[at]
        near = u.clamp(-FAR, FAR)
        log_slope = -near.square().log1p() / 2 - (self.scale[at] * self.std[at]).log()
        return (near.asinh() + (u - near) / FAR - self.mean[at]) / self.std[at], log_slope

    def inverse(self, t: Tensor, at: slice | Tensor) -> Tensor:
        bent = t * self.std[at] + self.mean[at]
        near = bent.clamp(-math.asinh(FAR), math.asinh(FAR))
        u = near.sinh() + (bent - near) * (FAR * (bent != near).double())
        return u * self.scale[at] + self.center[at]
