"""Calling a user's log-density, be it written with torch or with NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowzoo.errors import FlowzooError
from flowzoo.inference.box import Box

MOST_ROWS = 4096
# What torch.distributions, a factorization or `math` raise for a row far from any mass.
REFUSALS = (ValueError, ArithmeticError, torch.linalg.LinAlgError)


class Density:
    """The user's function, with its calls counted and its answers checked.

    A row has no density if its value is NaN or +∞, or if the function refuses it.

    Args:
        function: from rows to their log-densities.
        box: it gets no row outside this.
        dtype, device: of every tensor that it gets. Arrays are float64.
        numpy: whether it takes arrays. With None, `probe` finds out.

    Attributes:
        evaluations: how many rows it has been given.
        undefined: how many of them had no density for one of those three reasons.
        refusal: the last error with which it refused a row.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        box: Box,
        dtype: torch.dtype,
        device: torch.device,
        numpy: bool | None = None,
    ) -> None:
        self.function, self.box, self.device, self.numpy = function, box, device, numpy
        self._dtype = dtype
        self.evaluations = self.undefined = 0
        self.refusal: Exception | None = None

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if self.numpy else self._dtype

    def probe(self, u: Tensor) -> None:
        """Find out what the function takes, at one point where it should work."""
        # A count unlike the number of columns shows a sum along the wrong axis.
        x = self.box.rows(u).expand(3 if self.box.features == 2 else 2, -1)
        # NumPy takes a plain tensor for an array, but refuses one that needs a gradient.
        ways = [(False, True), (True, False), (False, False)]
        errors: dict[str, Exception] = {}
        for numpy, tracked in [way for way in ways if self.numpy in (None, way[0])]:
            self.numpy = numpy
            try:
                self._values(x, tracked)
                return
            except Exception as error:
                errors["an array" if numpy else "a tensor"] = error
        causes = [f"Given {rows}: {type(e).__name__}: {e}" for rows, e in errors.items()]
        raise FlowzooError(
            f"log_density fails at x = {x[0].tolist()}. If it is not defined there, give bounds "
            "or start.\n" + "\n".join(causes)
        ) from next(iter(errors.values()))

    def __call__(self, u: Tensor) -> Tensor:
        """The log-density of opened points."""
        return self.at(self.box.rows(u)) + self.box.log_slope(u).nan_to_num(-torch.inf)

    def at(self, x: Tensor) -> Tensor:
        """The log-density of rows in the user's units."""
        values = x.new_full((len(x),), -torch.inf)
        (usable,) = x.to(self.dtype).isfinite().all(1).nonzero(as_tuple=True)
        for part in usable.split(MOST_ROWS) if len(usable) else ():
            values[part] = self._without_refused(x[part])
        defined = values < torch.inf
        self.undefined += int((~defined).sum())
        return values.where(defined, -torch.inf)

    def _without_refused(self, x: Tensor) -> Tensor:
        try:
            return self._values(x)
        except FlowzooError:
            raise
        except REFUSALS as error:
            self.refusal = error
        if len(x) == 1:
            return x.new_full((1,), torch.nan)
        return torch.cat([self._without_refused(half) for half in x.chunk(2)])

    def _values(self, x: Tensor, tracked: bool = False) -> Tensor:
        self.evaluations += len(x)
        rows = self.box.rounded(x, self.dtype)
        given = rows.numpy() if self.numpy else rows.to(self.device).requires_grad_(tracked)
        with torch.set_grad_enabled(tracked), np.errstate(all="ignore"):
            values = self.function(given)
        if not isinstance(values, Tensor):
            values = torch.from_numpy(np.array(values, dtype=np.float64))
        # SciPy's distributions drop the axis of a single row.
        if values.shape != (len(x),) and not (len(x) == 1 and values.ndim == 0):
            raise FlowzooError(
                f"log_density must give one value for each row: the shape ({len(x)},) for x of "
                f"shape {tuple(x.shape)}, not {tuple(values.shape)}."
            )
        return values.detach().to("cpu", torch.float64).reshape(len(x))
