"""One column's distribution given the rest of each row, as a `torch.distributions.Distribution`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from flowzoo.errors import FlowzooError
from flowzoo.flow.codec import as_tensor
from flowzoo.tables.columns import Column
from flowzoo.tables.frames import column_values, refuse_unknown_levels
from flowzoo.tables.questions.engine import Laws
from flowzoo.tables.questions.law import Law


class Predictive(Distribution):
    """Its batch shape is (rows,). Results are float64, and NaN for a row that has no answer.

    A label may be given as text, and comes back as its place in `levels`.

    Attributes:
        levels: of a category.
        sure: for each row, whether it has an answer that rests on enough draws.
    """

    arg_constraints: dict[str, constraints.Constraint] = {}  # noqa: RUF012
    support = constraints.real

    def __init__(self, column: Column, rows: int, parts: list[Laws], device: torch.device) -> None:
        super().__init__(torch.Size([rows]), validate_args=False)
        self.column, self.levels, self.parts, self.device = column, column.levels, parts, device
        self.sure = torch.zeros(rows, dtype=torch.bool, device=device)
        for part in parts:
            self.sure[part.places] = part.sure

    def _each(self, compute: Callable[[Law, Tensor], Tensor], values: Tensor) -> Tensor:
        """For values that broadcast against the rows."""
        rows = len(self.sure)
        if values.shape[-1:] not in ((), (1,), (rows,)):
            raise FlowzooError(
                f"There are {rows} rows, and values of shape {tuple(values.shape)}. "
                "For a grid that all rows share, pass grid[:, None]."
            )
        values = values.to(self.device, torch.float64).expand(*values.shape[:-1], rows)
        flat = values.reshape(values.shape[:-1].numel(), rows).T
        found = torch.full_like(flat, torch.nan)
        for places, law, _ in self.parts if flat.numel() else ():
            found[places] = compute(law, flat[places].nan_to_num().clamp(-1e150, 1e150))
        return found.masked_fill(flat.isnan(), torch.nan).T.reshape(values.shape)

    def _values(self, values: Any) -> Tensor:
        if isinstance(values, Tensor):
            return values
        array = np.asarray(values)
        if array.dtype.kind in "fiu" and self.column.labelled:  # places among the levels
            return as_tensor(array, "values")
        refuse_unknown_levels(self.column, array.ravel())
        cells = column_values(pd.Series(array.ravel()), self.column)
        return as_tensor(cells.reshape(array.shape), "values")

    def log_prob(self, value: Any) -> Tensor:
        """The log-density. That of a column with steps is level across each step.

        A level, or a shared value of a column without steps, gets its log-probability.
        """
        return self._each(lambda law, some: law.log_prob(some), self._values(value))

    def cdf(self, value: Any) -> Tensor:
        return self._each(lambda law, some: law.cdf(some), self._values(value))

    def icdf(self, value: Any) -> Tensor:
        """The least value at which the CDF reaches each share. It is one that the column has."""
        shares = as_tensor(value, "shares")
        if ((shares < 0) | (shares > 1)).any():
            raise FlowzooError("A quantile's share must lie between 0 and 1.")
        return self._each(lambda law, some: law.icdf(some), shares)

    def pit(self, value: Any, noise: Tensor | None = None) -> Tensor:
        """The CDF at each row's true value, uniform if the model is right.

        Where the CDF jumps, uniform `noise` picks a point of the jump.
        """
        values = self._values(value)
        before = self._each(lambda law, some: law.around(some)[0], values)
        after = self._each(lambda law, some: law.around(some)[1], values)
        return torch.lerp(
            before, after, torch.rand_like(after) if noise is None else noise.to(after)
        )

    def density(self, grid: Any) -> Tensor:
        """The mean density around each point of a rising `grid`, (points, rows).

        So it holds all the probability that the grid covers, that of shared values too.
        """
        points = self._values(grid).to(self.device, torch.float64).flatten()
        if len(points) < 2 or not (points.diff() > 0).all():
            raise FlowzooError("A grid needs two or more points, in rising order.")
        edges = torch.cat([points[:1], (points[1:] + points[:-1]) / 2, points[-1:]])[:, None]
        below = self._each(lambda law, some: law.spread_cdf(some), edges)
        below[0] = self._each(lambda law, some: law.around(some)[0], edges[0])
        below[-1] = self._each(lambda law, some: law.around(some)[1], edges[-1])
        masses = below.diff(dim=0)
        if self.column.period:  # where the circle is cut open, the CDF starts again
            masses = masses + (masses < -0.5)
        return masses.clamp(min=0) / edges.diff(dim=0)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = self._extended_shape(torch.Size(np.ravel(sample_shape).astype(int).tolist()))
        return self.icdf(torch.rand(shape, dtype=torch.float64))

    @property
    def mean(self) -> Tensor:
        if self.column.labelled:
            raise FlowzooError(f"'{self.column.name}' holds labels, which have no mean. Use probs.")
        return self._each(lambda law, _: law.mean()[:, None], torch.zeros(()))

    @property
    def probs(self) -> Tensor:
        """The probability of each of the `levels`, (rows, levels)."""
        if not self.levels:
            raise FlowzooError(f"'{self.column.name}' holds numbers, and has no levels.")
        return self.log_prob(torch.tensor(self.column.points, dtype=torch.float64)[:, None]).T.exp()
