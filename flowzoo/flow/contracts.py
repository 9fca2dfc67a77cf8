"""What a layer, a map, a conditioner, a summary and a prior must do."""

import math
from collections.abc import Generator
from functools import partial

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, constraints

from flowzoo.flow.roots import find_root, with_gradients

Shape = tuple[int, ...]
ALL = slice(None)
LIGHT_LAYER_ROOM = 8


class Part(nn.Module):
    """The optional steps that training calls on any part of a flow."""

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        """Fit to a sample of this part's input, once, before training."""

    def project(self) -> None:
        """Put the weights back inside their constraints, after each optimizer step."""


class Layer(Part):
    """A bijection. A subclass writes `forward` and `inverse`; the rest has defaults.

    Args:
        shape: of one input row.
        context: how many values condition each row. With 0, the methods get None for it.

    Attributes:
        output_shape: of one output row, with as many values as `shape`.
        codomain: the range of each output value. Outputs beyond it have no density.
        footprint: values in the largest temporary tensor for one row, which sizes the chunks.
        sample_rows: the most rows that `initialize` can use.
    """

    codomain: constraints.Constraint = constraints.real
    sample_rows: float = 4096

    def __init__(self, shape: Shape, context: int = 0) -> None:
        super().__init__()
        self.shape = self.output_shape = tuple(shape)
        self.features = self.footprint = math.prod(shape)

    @property
    def inverse_footprint(self) -> int:
        """`footprint`, for the inverse. A light layer leaves room for more rows, which a layer
        that takes one coordinate at a time needs."""
        light = self.footprint <= self.features
        return self.features // LIGHT_LAYER_ROOM if light else self.footprint

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """y, (rows, *output_shape), and log |det ∂y/∂x|, (rows,)."""
        raise NotImplementedError

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """x, (rows, *shape), and log |det ∂x/∂y|, (rows,)."""
        raise NotImplementedError

    def finish(self, x: Tensor, context: Tensor | None) -> None:
        """Settle whatever evaluation depends on, with a sample of the input, after training."""


class Map(Part):
    """An increasing function of each coordinate, on the whole line.

    x and y are (rows, n) and `params` is (rows, n, self.params). `at` says which n of the
    coordinates these are; only a map with weights of its own for each coordinate needs it.

    Args:
        features: how many coordinates it changes.
    """

    params: int
    codomain: constraints.Constraint = constraints.real
    footprint = 0
    """Values in the largest temporary tensor for one coordinate, if it exceeds `params`."""

    def __init__(self, features: int) -> None:
        super().__init__()

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        """y and log ∂y/∂x, each like x."""
        raise NotImplementedError

    def inverse(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        """x and log ∂x/∂y, each like y. By default from `solve`, differentiated implicitly."""
        with torch.no_grad():
            x, log_slope = self.solve(y, params, at)
        if torch.is_grad_enabled():
            return with_gradients(partial(self.forward, params=params, at=at), x, y)
        return x, log_slope

    def solve(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        """`inverse` with gradients off. Finds the root, unless a subclass has a closed form."""
        x = find_root(partial(self.forward, params=params, at=at), y)
        return x, -self.forward(x, params, at)[1]

    def finish(self, x: Tensor, params: Tensor) -> None:
        """As `Layer.finish`, with the conditioner's parameters for x."""


class Conditioner(Part):
    """A network that gives a map's parameters: (rows, *inputs) to (rows, *outputs, params).

    Args:
        inputs: the shape of one row of what it sees.
        outputs: the shape of one row of what the map changes.
        params: how many parameters the map takes for each value.
        context: how many values condition each row.
    """

    low_precision = False
    """Set by training: run in bfloat16 while in training mode."""

    def __init__(self, inputs: Shape, outputs: Shape, params: int, context: int = 0) -> None:
        super().__init__()
        self.outputs, self.params = tuple(outputs), params
        self.footprint = math.prod(outputs) * params

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """The parameters, (rows, *outputs, params), for the `x` that it sees and the `context`."""
        raise NotImplementedError

    def attach(self, map: Map) -> None:
        """Meet the map that takes these parameters. Most conditioners have no use for it."""

    def flat(self, x: Tensor, context: Tensor | None) -> Tensor:
        """The parameters as a map takes them, (rows, n, params), in the precision of x."""
        if self.training and self.low_precision:
            with torch.autocast(x.device.type, torch.bfloat16):
                return self(x, context).to(x.dtype).flatten(1, -2)
        return self(x, context).flatten(1, -2)


class MaskedConditioner(Conditioner):
    """A conditioner on flat rows whose output i depends only on the inputs before i.

    Args:
        inputs, outputs: both (features,).
        params, context: as in `Conditioner`.
    """

    differentiable_steps = False
    """Whether a subclass's `steps` may also run with gradients on."""

    def steps(self, like: Tensor, context: Tensor | None) -> Generator[Tensor, Tensor, None]:
        """Yield each coordinate's parameters, (rows, 1, params), and be sent its value, (rows, 1).

        This takes one pass for each coordinate. A subclass may do better. Unless it sets
        `differentiable_steps`, its version runs with gradients off, and may write into buffers.
        """
        columns: list[Tensor] = []
        for _ in range(like.shape[1]):
            columns.append((yield self.params_after(columns, like, context)))

    def params_after(self, columns: list[Tensor], like: Tensor, context: Tensor | None) -> Tensor:
        """The parameters of the coordinate that follows these columns, from a whole pass."""
        i = len(columns)
        known = torch.cat([*columns, torch.zeros_like(like[:, i:])], 1)
        return self(known, context)[:, i : i + 1]


class Summary(Part):
    """A network that turns a row's context into the `size` values that layers and prior take.

    It is trained with the flow. Its `initialize` gets the codec's x and the context that it takes.

    Args:
        features: how many values a row has.
        context: how many values condition each row. Numbers come standardized, and labels one-hot.

    Attributes:
        size: how many values it gives for each row.
        footprint: values in the largest temporary tensor for one row, which sizes the chunks.
        values: if the context is a row of like observations, how many numbers each has. They are
            then all standardized alike.
    """

    size: int
    values: int | None = None

    def __init__(self, features: int, context: int) -> None:
        super().__init__()
        self.footprint = context

    def forward(self, context: Tensor) -> Tensor:
        """(rows, size), for a finite `context`, (rows, context)."""
        raise NotImplementedError


class Prior(nn.Module):
    """The distribution of z, with event shape (features,).

    Args:
        features: how many latent values a row has.
        context: how many values condition each row. A prior may ignore them.
    """

    zeros: Tensor
    """(features,), on the flow's device and in its precision."""

    def __init__(self, features: int, context: int = 0) -> None:
        super().__init__()
        self.register_buffer("zeros", torch.zeros(features), persistent=False)

    def forward(self, context: Tensor | None = None) -> Distribution:
        """Its batch shape is () or, if it depends on the context, (rows,)."""
        raise NotImplementedError

    def tempered(self, count: int, context: Tensor | None, temperature: float) -> Tensor:
        """`count` samples, with their distance from the mean multiplied by `temperature`."""
        prior = self(context).expand(torch.Size([count]))
        z = prior.rsample() if prior.has_rsample else prior.sample()
        return z if temperature == 1 else torch.lerp(prior.mean, z, temperature)
