"""An autoregressive layer whose distributions end at the bounds, as a box prior's posteriors do."""

from typing import Annotated, Any

import torch
from torch import Tensor

from flowzoo import ALL, Box, Count, Layer, Range, Shape, find_root, with_gradients
from flowzoo_plugins.conditioners.masked_mlp import MaskedMLP
from flowzoo_plugins.layers.box.guess import Guess
from flowzoo_plugins.layers.box.mixture import SHARED_PARAMS, Mixture, mixture

STEPS, BATCH_VALUES, FEWEST_IN_A_BATCH, RATE = 100, 8192, 256, 0.05
NEAR_AN_END, MOST_NEAR = 0.05, 0.15  # shares of the width, and of the rows


class InBox(Layer):
    """zᵢ = Φ⁻¹(Fᵢ(xᵢ | x₁, …, xᵢ₋₁)), where F is a mixture of logistics cut off at the bounds.

    A bound then leaves the shape of a distribution alone, and a circular coordinate's mixture
    goes round its circle. The layer must come first, and is the identity for a coordinate that
    lacks a bound or piles up at one. Before training it fits a guess with few weights, which leaves
    the networks only what that cannot explain.

    Args:
        shape, context: the shape of a row, and how many values condition it.
        components: how many logistics each coordinate has.
        width, blocks: units and residual blocks of the masked network.
    """

    box: Box
    sample_rows = 32_768

    def __init__(
        self,
        shape: Shape,
        context: int = 0,
        components: Annotated[int, Range(1, 128)] = 4,
        width: Count = 64,
        blocks: Annotated[int, Range(0, 64)] = 1,
    ) -> None:
        super().__init__(shape, context)
        flat, params = (self.features,), SHARED_PARAMS + 3 * components
        self.box, self.guess = Box(self.features), Guess(self.features, context, params)
        self.net = MaskedMLP(flat, flat, params, context, width, blocks)
        self.footprint = max(self.net.footprint, 3 * components * self.features)
        self.circles = False  # a plain truth value, since it decides how much is computed
        self.register_load_state_dict_post_hook(_note_circles)

    def initialize(self, x: Tensor, context: Tensor | None) -> None:
        _note_circles(self)
        x, box = x.flatten(1), self.box
        above, below, _ = box.closed(x)
        near = (torch.stack([above, below]) < NEAR_AN_END * box.width).double().mean(1)
        # Values that pile up at a bound are better left as the codec has bent them.
        box.bounded &= (near < MOST_NEAR).all(0) | (box.period > 0)
        self.guess.initialize(above, box.period.to(x), _given(x, context))
        if box.bounded.any():
            self._fit_guess(x, _given(x, context))

    @torch.enable_grad()
    def _fit_guess(self, x: Tensor, context: Tensor) -> None:
        optimizer = torch.optim.Adam(self.guess.parameters(), RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        size = min(len(x), max(FEWEST_IN_A_BATCH, BATCH_VALUES // self.features))
        for step in range(STEPS):
            rows = torch.arange(step * size, (step + 1) * size, device=x.device) % len(x)
            centres = self.guess.centres(context[rows])
            y, log_slope = self._mixture(centres, self.guess(centres[0]), ALL)(x[rows])
            (y.square() / 2 - log_slope).mean(0).sum().backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()

    def _mixture(self, centres: Tensor, params: Tensor, at: slice) -> Mixture:
        spread = self.guess.spread[at]
        moved = centres[..., at] + params[:2] * spread.where(self.box.period[at] == 0, 1)
        return mixture(self.box, at, torch.cat([moved, params[2:]]), spread, self.circles)

    def _seen(self, x: Tensor, centres: Tensor, at: slice) -> Tensor:
        """What the network takes: between bounds, how far each value lies from its guess."""
        missed = (self.box.closed(x, at)[0] - centres[0, :, at]) / self.guess.spread[at]
        return missed.where(self.box.bounded[at] & (self.box.period[at] == 0), x)

    def forward(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        flat = x.flatten(1)
        centres = self.guess.centres(_given(flat, context))
        params = self.net.flat(self._seen(flat, centres, ALL), context).permute(2, 0, 1)
        y, log_slope = self._mixture(centres, self.guess(centres[0]) + params, ALL)(flat)
        return y.reshape(x.shape), log_slope.sum(1)

    def inverse(self, y: Tensor, context: Tensor | None = None) -> tuple[Tensor, Tensor]:
        flat = y.flatten(1)
        centres = self.guess.centres(_given(flat, context))
        guessed, log_det = self.guess(centres[0]), flat.new_zeros(len(y))
        # The compiler mistraces generators, so it gets a whole pass for each coordinate.
        steps = None if torch.compiler.is_compiling() else self.net.steps(flat, context)
        columns: list[Tensor] = []
        seen: list[Tensor] = []
        for i in range(self.features):
            at = slice(i, i + 1)
            if steps is None:
                params = self.net.params_after(seen, flat, context)
            else:
                params = steps.send(seen[-1]) if seen else next(steps)
            curve = self._mixture(centres, guessed[..., at] + params.permute(2, 0, 1), at)
            with torch.no_grad():
                root = find_root(curve, flat[:, at].clone())
            if torch.is_grad_enabled():
                root, log_slope = with_gradients(curve, root, flat[:, at])
            else:
                log_slope = -curve(root)[1]
            columns.append(root)
            seen.append(self._seen(root, centres, at))
            log_det = log_det + log_slope[:, 0]
        return torch.cat(columns, 1).reshape(y.shape), log_det


def _given(x: Tensor, context: Tensor | None) -> Tensor:
    return x.new_zeros(len(x), 0) if context is None else context


def _note_circles(layer: InBox, *_: Any) -> None:
    layer.circles = bool(layer.box.period.any())
