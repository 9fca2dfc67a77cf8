"""The pseudo-network: a layer's network, linearized at its initial weights."""

import torch
from torch import Tensor, nn
from torch.func import functional_call, jvp

from flowzoo import Autoregressive, Coupling
from flowzoo_plugins.maps.constrained_net import ConstrainedNet
from flowzoo_plugins.maps.integrated_net import IntegratedNet


class _Network(nn.Module):
    def __init__(self, layer: Autoregressive | Coupling) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, context: Tensor | None, own: Tensor | None) -> Tensor:
        seen, changed = self.layer.split(x)
        params = self.layer.conditioner.flat(seen, context)
        map, changed = self.layer.map, changed if own is None else own
        if isinstance(map, IntegratedNet):
            return map.network(changed, params)
        return map(changed, params)[0]


class PseudoNetwork:
    """P(x; θ) = N(x; θ₀) + ∇N(x; θ₀) · (θ − θ₀), with θ₀ the layer's weights when this is made.

    N is f for a constrained layer, and the integrand's network for an unconstrained one. θ are
    the weights as the network uses them, so under squaring P is not linear in the free parameters.
    Each method takes the layer's input x. `own` replaces each coordinate's own value, but not
    the earlier ones that it is conditioned on, as along a path of integration.

    Args:
        layer: a coupling or an autoregressive layer.
    """

    def __init__(self, layer: Autoregressive | Coupling) -> None:
        self._network = _Network(layer)
        squared = layer.map.squared if isinstance(layer.map, ConstrainedNet) else ()
        self._squared = {f"layer.map.{name}" for name in squared}
        self.start = {name: value.clone() for name, value in self.parameters().items()}

    def parameters(self) -> dict[str, Tensor]:
        """The layer's free parameters as they are now."""
        return {name: value.detach() for name, value in self._network.named_parameters()}

    def network(
        self,
        parameters: dict[str, Tensor],
        x: Tensor,
        context: Tensor | None = None,
        own: Tensor | None = None,
    ) -> Tensor:
        """N, (rows, coordinates)."""
        return functional_call(self._network, parameters, (x, context, own))

    def __call__(
        self,
        parameters: dict[str, Tensor],
        x: Tensor,
        context: Tensor | None = None,
        own: Tensor | None = None,
    ) -> Tensor:
        """P, (rows, coordinates)."""
        start = {name: value.to(x.device) for name, value in self.start.items()}
        moved = {name: parameters[name] - value for name, value in start.items()}
        for name in self._squared & moved.keys():
            # The change in θ whose first-order effect on θ² is the whole change of θ².
            moved[name] = moved[name] * (1 + moved[name] / (2 * start[name]))
        with torch.inference_mode(False):
            value, change, *_ = jvp(
                lambda at: self.network(at, x, context, own), (start,), (moved,)
            )
        return value + change
