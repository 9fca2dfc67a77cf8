"""A flow: a codec, a list of layers and a prior."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn
from torch.distributions import constraints

from flowzoo.errors import FlowzooError
from flowzoo.flow.batching import Compute, blank, finite, over_rows
from flowzoo.flow.box import Box
from flowzoo.flow.chain import Chain, rows_at_once
from flowzoo.flow.codec import NO_COLUMNS, Codec, as_tensor
from flowzoo.flow.contracts import Layer, Part, Prior, Summary
from flowzoo.flow.distribution import FlowDistribution
from flowzoo.flow.oddness import Calibration
from flowzoo.flow.saving import write_model
from flowzoo.flow.summarizing import summarized
from flowzoo.flow.support import elementwise, outside
from flowzoo.flow.windings import summed

if TYPE_CHECKING:
    import pandas as pd

    from flowzoo.tables.questions.predictive import Predictive

FINISHING_ROWS = 256
MOST_REDRAWS = 40


class Flow(nn.Module):
    """log p(x) = log prior(f(x)) + log |det ∂f/∂x|, with x in the user's units.

    Get one from `flowzoo.fit`, `flowzoo.load` or `flowzoo.build`. In every method, rows are a
    tensor, an array, a DataFrame or a dict, and `context` is what a conditional model is given:
    one for all rows or one for each, with given columns also by name.

    Args:
        codec: between the user's rows and what the layers take.
        layers: from the data's side to the prior's.
        prior: the distribution of z.
        architecture: the specs that the layers and the prior were made from, for the model file.
        summary: what the context passes through, before the layers and the prior take it.
    """

    initialized: Tensor
    calibration: Calibration | None = None

    def __init__(
        self,
        codec: Codec,
        layers: Sequence[Layer],
        prior: Prior,
        architecture: dict[str, Any] | None = None,
        summary: Summary | None = None,
    ) -> None:
        super().__init__()
        self.codec, self.prior, self.architecture = codec, prior, architecture
        self.features = math.prod(codec.shape)
        self.summary = summary
        context = torch.zeros(1, (summary or codec.context_coder).size) if codec.context else None
        latent = prior(context)
        self.support = elementwise(latent.support)
        self.has_rsample = latent.has_rsample or not list(prior.parameters())
        self.layers = Chain(codec.shape, layers, self.support)
        self.register_buffer("initialized", torch.tensor(False))

    # What users call.

    def log_prob(self, x: Any, context: Any = None, columns: Any = None) -> Tensor:
        """The log-density of each row of `x`, in nats; for images a lower bound.

        A row with NaN gives NaN. In eval mode, only a tensor's result carries gradients. With
        `columns`, it is the marginal of those columns of a table, which carries none.
        """
        if columns is not None:
            return self.answers().log_prob(x, context, columns)
        tracked = self.training or isinstance(x, Tensor) or isinstance(context, Tensor)
        with torch.set_grad_enabled(torch.is_grad_enabled() and tracked):
            return self._over_data(self._log_prob, x, context)

    def forward(self, x: Any, context: Any = None) -> Tensor:
        return self.log_prob(x, context)

    def encode(self, x: Any, context: Any = None) -> Tensor:
        """The flat latent z of each row of `x`. A discrete value is at the middle of its noise."""
        return self._over_data(self._encode, x, context)

    def decode(self, z: Any, context: Any = None) -> Tensor:
        """The rows whose latent values are `z`."""
        z = as_tensor(z, "latent values")
        if z.shape[-1:] != (self.features,):
            raise FlowzooError(
                f"z needs {self.features} values in each row, but has shape {tuple(z.shape)}."
            )
        context = self.codec.context_coder.check(context)
        rows = self._over_rows(self._decode, z, (self.features,), context, inverse=True)
        return self.codec.rounded(rows, self.dtype)

    @torch.no_grad()
    def sample(
        self, n: int | Sequence[int] = 1, context: Any = None, temperature: float = 1.0
    ) -> Tensor:
        """`n` rows, drawn with torch's global generator. `temperature` scales the latent spread.

        One context serves all rows. Contexts (k, c) give n rows for each: (n, k, ...).
        """
        return self.draw(n, context, temperature, rounded=True)

    def sample_frame(self, n: int, context: Any = None, temperature: float = 1.0) -> "pd.DataFrame":
        """`n` rows of a table as a DataFrame, with the labels, types and steps of its columns.

        `context` may fix any columns by name. `temperature` is as in `sample`.
        """
        return self.answers().sample_frame(n, context, temperature)

    def predict(
        self, data: Any, column: Any = None, quantiles: Sequence[float] = (0.05, 0.5, 0.95)
    ) -> "pd.DataFrame":
        """A `column` given the rest of each row of `data`, as a DataFrame on their index.

        It holds the mean and the `quantiles` of a number, the probabilities of a category's levels,
        and the PIT of the true value, if `data` have it. A model of one column needs no name.
        """
        return self.answers().predict(data, column, quantiles)

    def predictive(self, data: Any, column: Any = None) -> "Predictive":
        """The distribution of a `column` given the rest of each row of `data`."""
        return self.answers().predictive(data, column)

    def fill(self, data: Any, draws: int | None = None) -> "pd.DataFrame":
        """A table's `data`, with the median or the likeliest level in each empty cell.

        With `draws`, each row comes so many times, with random values and a column `draw`.
        """
        return self.answers().fill(data, draws)

    def interpolate(self, start: Any, end: Any, steps: int = 10, context: Any = None) -> Tensor:
        """`steps` rows from each `start` to its `end`, evenly along a line in z: (steps, ...)."""
        first, last = self.encode(start, context), self.encode(end, context)
        shares = torch.linspace(0, 1, steps).to(first).view(-1, *[1] * max(first.ndim, last.ndim))
        return self.decode(first + shares * (last - first), context)

    def outliers(self, data: Any, context: Any = None, explain: bool = True) -> "pd.DataFrame":
        """Each row's `p_value`, and for a table its `oddest_column`, on a DataFrame's index.

        The p-value is the chance that a new row like the training rows is at least as odd.
        Finding the column takes most of the time, and `explain=False` leaves it out.
        """
        return self.codec.outliers(self, data, context, explain)

    def distribution(self, context: Any = None) -> FlowDistribution:
        """This flow as a `torch.distributions.Distribution`."""
        return FlowDistribution(self, self.codec.context_coder.check(context))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to one safetensors file at `path`."""
        write_model(self, Path(path))

    @property
    def dtype(self) -> torch.dtype:
        return self.prior.zeros.dtype

    @property
    def device(self) -> torch.device:
        return self.prior.zeros.device

    def answers(self) -> Any:
        """What answers the questions about a table's columns."""
        if not self.codec.questions:
            raise FlowzooError(NO_COLUMNS)
        return resolve_name(self.codec.questions)(self)

    # The tensor path, on encoded rows and an encoded context, without checks.

    def cast(self, x: Tensor) -> Tensor:
        """x or z in the precision that the layers take."""
        return x.to(self.codec.precision or self.dtype)

    def encode_context(self, context: Tensor | None) -> Tensor | None:
        """What the layers and the prior take, from a checked context."""
        if context is None:
            return None
        coded = self.codec.context_coder(context).to(self.dtype)
        return coded if self.summary is None else summarized(self.summary, coded)

    def transform(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """z and log |det ∂z/∂x|."""
        z, log_det = self.layers(x, context)
        return z.flatten(1), log_det

    def untransform(self, z: Tensor, context: Tensor | None = None) -> Tensor:
        return self.layers.inverse(z.unflatten(1, self.layers.output_shape), context)[0]

    def density(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        z, log_det = self.transform(x, context)
        log_prob = self.prior(context).log_prob(z) + log_det
        if self.support is constraints.real:
            return log_prob
        return log_prob.masked_fill(outside(self.support, z), -torch.inf)

    # What training calls, on checked rows in the user's units.

    def score(self, rows: Tensor, context: Tensor | None, noise: Tensor | None) -> Tensor:
        """`log_prob` for one batch of finite rows, with the given dequantization noise."""
        x, correction = self.codec.encode(rows, noise)
        with torch.autocast(self.device.type, enabled=False):
            return self.density(self.cast(x), self.encode_context(context)) + correction

    @torch.no_grad()
    def initialize(self, rows: Tensor, context: Tensor | None = None) -> None:
        """Fit the codec, and then each layer in turn, to training rows in random order."""
        self.codec.initialize(rows, context)
        if isinstance(box := getattr(next(iter(self.layers), None), "box", None), Box):
            self.codec.fill_in(box)
        self._visit("initialize", rows, context, int(min(self.layers.sample_rows, len(rows))))
        self.initialized.fill_(True)

    @torch.no_grad()
    def finish(self, rows: Tensor, context: Tensor | None = None) -> None:
        """Let each layer settle what evaluation depends on."""
        self._visit("finish", rows, context, min(self.chunk_rows, FINISHING_ROWS))

    def projections(self) -> list[Callable[[], None]]:
        """What to call, with gradients off, after each optimizer step."""
        parts = (part for part in self.modules() if isinstance(part, Part))
        return [part.project for part in parts if type(part).project is not Part.project]

    def draw(
        self,
        n: int | Sequence[int],
        context: Any,
        temperature: float = 1.0,
        rounded: bool = False,
        polished: bool = True,
    ) -> Tensor:
        """Samples, with a table's rows in float64 unless `rounded`.

        Unless they are `polished` to the data's steps, they carry gradients.
        """
        size = tuple(n) if isinstance(n, Sequence) else (n,)
        if not all(hasattr(k, "__index__") and k >= 0 for k in size):
            raise FlowzooError(f"The number of samples must be a whole number from 0, not {n}.")
        if not 0 <= temperature < math.inf:
            raise FlowzooError(f"The temperature must be a number from 0, not {temperature}.")
        context = self.codec.context_coder.check(context)
        size += () if context is None else tuple(context.shape[:-1])

        def once(count: int, context: Tensor | None) -> Tensor:
            z = self.prior.tempered(count, self.encode_context(context), temperature)
            rows = self._decode(z, context)
            return self.codec.polished(rows) if polished else rows

        def some(rows: Tensor, context: Tensor | None) -> Tensor:
            if context is not None:
                self.codec.context_coder.require_known(context)
            rows = self._redrawn(once(len(rows), context), context, once)
            return self.codec.rounded(rows, self.dtype) if rounded else rows

        return self._over_rows(some, torch.empty(*size, 0), (0,), context, inverse=True)

    def draw_scored(self, count: int) -> tuple[Tensor, Tensor]:
        """`count` rows of a model of plain numbers, and their log-density, both with gradients."""
        prior = self.prior(None)
        if not prior.has_rsample:
            raise FlowzooError("This prior's samples have no gradient. Choose another, as normal.")
        z = prior.rsample(torch.Size([count]))
        x, log_det = self.layers.inverse(z.unflatten(1, self.layers.output_shape))
        rows = self.codec.decode(x)
        return rows, prior.log_prob(z) - log_det + self.codec.encode(rows)[1]

    @property
    def chunk_rows(self) -> int:
        """How many rows to take at once, so that memory stays bounded."""
        return rows_at_once(self.layers.footprint, self.device)

    # Internals.

    def _redrawn(
        self, rows: Tensor, context: Tensor | None, draw: Callable[[int, Tensor | None], Tensor]
    ) -> Tensor:
        """The samples, with a new draw for each that the codec finds unfit."""
        places, fresh = torch.arange(len(rows), device=rows.device), rows
        for _ in range(MOST_REDRAWS):
            unfit = self.codec.unfit(fresh, context)
            if unfit is None or not unfit.any():
                break
            places, context = places[unfit], None if context is None else context[unfit]
            rows = rows.index_copy(0, places, fresh := draw(len(places), context))
        return rows

    def _visit(
        self,
        step: Literal["initialize", "finish"],
        rows: Tensor,
        context: Tensor | None,
        count: int,
    ) -> None:
        generator, parts = torch.Generator().manual_seed(0), []
        for part in rows[:count].split(self.chunk_rows):
            noise = torch.rand(len(part), *self.codec.shape, generator=generator).to(self.device)
            parts.append(self.cast(self.codec.encode(part.to(self.device), noise)[0]))
        x, context = torch.cat(parts), None if context is None else context[:count].to(self.device)
        if step == "initialize" and self.summary is not None and context is not None:
            self.summary.initialize(x, self.codec.context_coder(context).to(self.dtype))
        self.layers.visit(step, x, self.encode_context(context))

    def _over_data(self, compute: Compute, data: Any, context: Any) -> Tensor:
        rows, context = self.codec.check(data), self.codec.context_coder.check(context, data)
        return self._over_rows(compute, rows, self.codec.row_shape, context)

    def _over_rows(
        self,
        compute: Compute,
        rows: Tensor,
        shape: tuple[int, ...],
        context: Tensor | None,
        inverse: bool = False,
    ) -> Tensor:
        footprint = self.layers.inverse_footprint if inverse else self.layers.footprint
        return over_rows(compute, rows, shape, context, footprint, self.device)

    def _log_prob(self, rows: Tensor, context: Tensor | None) -> Tensor:
        context = self.encode_context(context)
        if not self.codec.circular:
            return self._scored(*self.codec.encode(rows), context)
        x, correction, owner = self.codec.windings(rows)
        parts = [
            self._scored(x[at], correction[at], None if context is None else context[owner[at]])
            for at in torch.arange(len(x), device=x.device).split(self.chunk_rows)
        ]
        return summed(torch.cat(parts), owner, len(rows))

    def _scored(self, x: Tensor, correction: Tensor, context: Tensor | None) -> Tensor:
        x, context, missing, unusable = finite(self.cast(x), context)
        log_prob = (self.density(x, context) + correction).to(self.dtype)
        return log_prob.masked_fill(unusable, -torch.inf).masked_fill(missing, torch.nan)

    def _encode(self, rows: Tensor, context: Tensor | None) -> Tensor:
        x = self.codec.encode(rows, 0.5)[0]
        x, context, _, unusable = finite(self.cast(x), self.encode_context(context))
        return blank(self.transform(x, context)[0], unusable, torch.nan)

    def _decode(self, z: Tensor, context: Tensor | None) -> Tensor:
        z, context, _, unusable = finite(self.cast(z), self.encode_context(context))
        return self.codec.decode(blank(self.untransform(z, context), unusable, torch.nan))
