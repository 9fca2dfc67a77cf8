"""The practical unconstrained map: a conditioner gives the integrand at fixed knots."""

from typing import Annotated

import torch
from torch import Tensor

from flowzoo import ALL, Map, Pieces, Positive, Range
from flowzoo_plugins.maps.integrands import Knots
from flowzoo_plugins.maps.integrated_net import MakeQuadrature, Nodes
from flowzoo_plugins.numerics.bounds import bounded
from flowzoo_plugins.numerics.elementary import sign_of
from flowzoo_plugins.numerics.elu_integral import integrate, log_phi, solve
from flowzoo_plugins.numerics.layout import rows_last

LOG_LIMIT = 6.0


class IntegratedKnots(Map):
    """f(x) = ∫₀ᵘ φ(N(t)) dt, with u = (x + shift) · scale and φ = ELU + 1.

    N is linear between knots. The conditioner gives the shift, the log-scale and N at the knots,
    and zero parameters give the identity. It adapts the integral of
    Wehenkel and Louppe (2019), arXiv 1908.05164.

    Args:
        features: the number of coordinates.
        pieces: linear pieces of N on each side of zero.
        reach: the place of the outermost knots, beyond which N is constant.
        quadrature: how training integrates. Evaluation always uses the closed form.
        nodes: the rule's nodes, unless it is `exact`.

    Example:
        >>> from flowzoo_plugins.quadratures.exact import Exact
        >>> f = IntegratedKnots(1, quadrature=Exact)
        >>> x, params = torch.tensor([[-1.0], [0.5]]), torch.randn(2, 1, f.params)
        >>> y, log_slope = f(x, params)
        >>> torch.allclose(f.inverse(y, params)[0], x, atol=1e-3)
        True
    """

    def __init__(
        self,
        features: int,
        pieces: Annotated[int, Range(1, 512)] = 4,
        reach: Positive = 4.0,
        quadrature: MakeQuadrature = "exact",  # type: ignore[assignment]
        nodes: Nodes = 50,
    ) -> None:
        super().__init__(features)
        self.pieces, self.reach, self.step = pieces, reach, reach / pieces
        self.params = 3 + 2 * pieces
        self.rule = quadrature(nodes)

    def values(self, raw: Tensor, sign: Tensor) -> Tensor:
        """N at the knots on the side of zero that `sign` says, from zero outward."""
        middle, right, left = raw.split([1, self.pieces, self.pieces])
        return torch.cat([middle, torch.lerp(left, right, sign.relu())])

    def forward(self, x: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        x, params = rows_last(x, params)
        shift, log_scale, raw = params.split([1, 1, self.params - 2])
        log_scale = bounded(log_scale.squeeze(0), LOG_LIMIT)
        u = (x + shift.squeeze(0)) * log_scale.exp()
        sign = sign_of(u)
        size = u * sign
        values = bounded(self.values(raw, sign), LOG_LIMIT)
        knots = Knots(values, self.step, size.clamp(max=self.reach))
        y = self.rule(knots) if self.training else integrate(knots.pieces())
        log_slope = log_phi(knots.last())
        y = y.addcmul(size - knots.length, log_slope.exp())
        return (y * sign).T, (log_slope + log_scale).T

    def solve(self, y: Tensor, params: Tensor, at: slice = ALL) -> tuple[Tensor, Tensor]:
        y, params = rows_last(y, params)
        shift, log_scale, sign = params[0], bounded(params[1], LOG_LIMIT), sign_of(y)
        values = bounded(self.values(params[2:], sign), LOG_LIMIT)
        lengths = y.new_full((), self.step).expand(self.pieces, *y.shape)
        t, n, left_over = solve(Pieces(lengths, values[:-1], values[1:], 0), y.abs())
        log_slope = log_phi(n)
        u = t.addcdiv_(left_over, log_slope.exp()).mul_(sign)
        return u.div_(log_scale.exp()).sub_(shift).T, (log_slope + log_scale).neg_().T
