"""The unconstrained map in its published form."""

import math
import warnings
from collections.abc import Callable
from typing import Annotated

import torch
from torch import Tensor, nn
from torch.distributions import constraints

from flowzoo import ALL, Component, Count, FlowzooError, Map, Positive, Quadrature, Range
from flowzoo_plugins.maps.integrands import Knots, NodeByNode, ReluSum
from flowzoo_plugins.numerics.box import continued
from flowzoo_plugins.numerics.elu_integral import integrate, log_phi, solve

MakeQuadrature = Annotated[Callable[..., Quadrature], Component("quadrature")]
Nodes = Annotated[int, Range(2, 4096)]

FEWEST_PIECES, MOST_PIECES = 32, 2048
CONVERGED = 1e-3


class IntegratedNet(Map):
    """f(x) = ∫₋₁ˣ φ(N(t)) dt, with N(t) = Σᵣ aᵣ ReLU(wᵣ t + cᵣ) and φ = ELU + 1.

    The conditioner gives c, which holds the bias and the earlier coordinates' terms. Outside
    [−1, 1] the map goes on in a line. Shah, Deshpande and Goyal (2022), arXiv 2106.10535.

    With `norm_input`, or with more hidden layers, N is not piecewise linear in a known way.
    Evaluation then integrates N's interpolant on a fine grid exactly, so the density still has
    mass one.

    Args:
        features: the number of coordinates.
        width: m, the units for each coordinate.
        quadrature: how training integrates. Evaluation always uses the closed form.
        nodes: the rule's nodes, unless it is `exact`.
        outer_std: the standard deviation of a at the start.
        train_outer: whether a learns.
        offset: add a learned constant, and map the line onto itself. Without it, the map takes
            [−1, ∞) onto [0, ∞).
        hidden_layers: the number of ReLU layers.
        norm_input: give N one more input, √(1 − ‖x₁:ᵢ‖²). The conditioner must then give the
            earlier coordinates' squared norm as a last parameter.
    """

    outer: Tensor
    resolution: Tensor

    def __init__(
        self,
        features: int,
        width: Count = 6400,
        quadrature: MakeQuadrature = "rectangle",  # type: ignore[assignment]
        nodes: Nodes = 50,
        outer_std: Positive = 0.25,
        train_outer: bool = False,
        offset: bool = False,
        hidden_layers: Annotated[int, Range(1, 16)] = 1,
        norm_input: bool = False,
    ) -> None:
        super().__init__(features)
        self.width = width
        self.params = width + 1 if norm_input else width
        self.rule = quadrature(nodes)
        self.piecewise = hidden_layers == 1 and not norm_input
        if not self.piecewise and self.rule.needs_pieces:
            raise FlowzooError(
                "The closed-form integral needs one hidden layer and no norm input. "
                "Choose a rule, such as model.quadrature=gauss-legendre."
            )

        def normal(*shape: int, variance: float = 1) -> nn.Parameter:
            return nn.Parameter(torch.randn(features, *shape) * math.sqrt(variance / width))

        self.inner = normal(width)
        self.norm = normal(width) if norm_input else None
        # Twice the variance, since ReLU halves it.
        self.hidden = nn.ParameterList(
            normal(width, width, variance=2) for _ in range(hidden_layers - 1)
        )
        self.biases = nn.ParameterList(normal(1, width) for _ in self.hidden)
        outer = torch.randn(features, width) * outer_std
        self.outer = nn.Parameter(outer) if train_outer else nn.Buffer(outer)
        self.offset = nn.Parameter(torch.full((features,), -1.0)) if offset else None
        self.codomain = constraints.real if offset else constraints.nonnegative
        if not self.piecewise:
            self.register_buffer("resolution", torch.tensor(4 * FEWEST_PIECES))

    def network(self, x: Tensor, params: Tensor, at: slice = ALL) -> Tensor:
        """N at x, (..., rows, n)."""
        units = params[..., : self.width].addcmul(self.inner[at], x[..., None])
        if self.norm is not None:
            # The path of integration leaves the unit ball.
            extra = (1 - params[..., -1] - x.square()).clamp(min=1e-6).sqrt()
            units = units.addcmul(self.norm[at], extra[..., None])
        for weight, bias in zip(self.hidden, self.biases, strict=True):
            units = torch.einsum("...im,imk->...ik", units.relu(), weight[at]) + bias[at, 0]
        return (self.outer[at] * units.relu()).sum(-1)

    def _node_by_node(self, length: Tensor, params: Tensor, at: slice) -> NodeByNode:
        return NodeByNode(lambda t: self.network(t - 1, params, at), self.width, length)

    def _in_pieces(self, length: Tensor, params: Tensor, at: slice) -> ReluSum | Knots:
        if self.piecewise:
            return ReluSum(self.outer[at], params, self.inner[at], -1.0, length)
        count = min(int(self.resolution), MOST_PIECES)
        t = torch.linspace(0, 2, count + 1, dtype=length.dtype, device=length.device)
        values = self._node_by_node(length, params, at).evaluate(
            t[:, None, None].expand(-1, *length.shape)
        )
        return Knots(values, 2 / count, length)

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        inside = x.clamp(-1, 1)
        integrand: ReluSum | Knots | NodeByNode
        if self.training:
            make = self._in_pieces if self.piecewise else self._node_by_node
            integrand = make(inside + 1, params, at)
            y = self.rule(integrand)
        else:
            integrand = self._in_pieces(inside + 1, params, at)
            y = integrate(integrand.pieces())
        y, log_slope = continued(y, log_phi(integrand.last()), x - inside)
        return y if self.offset is None else y + self.offset[at], log_slope

    def solve(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        y = y if self.offset is None else y - self.offset[at]
        pieces = self._in_pieces(torch.full_like(y, 2.0), params, at).pieces()
        t, n, left_over = solve(pieces, y.clamp(min=0))
        beyond = left_over + y.clamp(max=0)
        log_slope = continued(y, log_phi(n), beyond)[1]
        return t - 1 + torch.where(beyond == 0, 0, beyond * (-log_slope).exp()), -log_slope

    def finish(self, x: Tensor, params: Tensor) -> None:
        """Refine the grid until doubling it moves f and log f' by under `CONVERGED` on average."""
        if self.piecewise:
            return
        self.resolution.fill_(FEWEST_PIECES)
        coarse = torch.stack(self(x, params))
        while self.resolution < MOST_PIECES:
            self.resolution *= 2
            fine = torch.stack(self(x, params))
            change = float((fine - coarse).abs().mean())
            if change < CONVERGED:
                return
            coarse = fine
        warnings.warn(
            f"The integral still moved by {change:.1e} at {MOST_PIECES} pieces. The model is a "
            "true density, but differs by about that much from the network that was trained.",
            stacklevel=1,
        )
