"""How far training takes a network from its start (Shah, Deshpande and Goyal 2022)."""

import torch
from torch import Tensor

from flowzoo import Autoregressive, Coupling, Diagnostic, Encoded, Flow, FlowzooError
from flowzoo_plugins.diagnostics.pseudo import PseudoNetwork


class WeightDistance(Diagnostic):
    """‖θ − θ₀‖ over all trained weights, and that as a share of ‖θ₀‖.

    Args:
        flow: as in `Diagnostic`.
    """

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.start = self._weights()

    def _weights(self) -> Tensor:
        return torch.cat([weight.detach().flatten().cpu() for weight in self.flow.parameters()])

    def measure(self, rows: Encoded) -> dict[str, float]:
        distance = (self._weights() - self.start).norm()
        return {
            "weight_distance": float(distance),
            "weight_distance_relative": float(distance / self.start.norm()),
        }


class PseudoGap(Diagnostic):
    """The root mean square of N − P, and that as a share of how far N has moved.

    Args:
        flow: as in `Diagnostic`.
    """

    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        layers = [layer for layer in flow.layers if isinstance(layer, Autoregressive | Coupling)]
        self.pseudo = {id(layer): PseudoNetwork(layer) for layer in layers}
        if not layers:
            raise FlowzooError("pseudo_gap needs a coupling or an autoregressive layer.")

    def measure(self, rows: Encoded) -> dict[str, float]:
        gaps, moves = [], []
        for x, context in rows:
            for layer in self.flow.layers:
                if pseudo := self.pseudo.get(id(layer)):
                    now = pseudo.parameters()
                    start = {name: value.to(x.device) for name, value in pseudo.start.items()}
                    network = pseudo.network(now, x, context)
                    gaps.append((network - pseudo(now, x, context)).flatten())
                    moves.append((network - pseudo.network(start, x, context)).flatten())
                x = layer(x, context)[0]
        gap, move = (float(torch.cat(parts).square().mean().sqrt()) for parts in (gaps, moves))
        return {"pseudo_gap": gap, "pseudo_gap_relative": gap / move if move else 0.0}


class LinearGap(Diagnostic):
    """What the best linear map of x leaves of z, as a share of z's spread.

    Args:
        flow: as in `Diagnostic`.
    """

    def measure(self, rows: Encoded) -> dict[str, float]:
        x = torch.cat([x for x, _ in rows])
        z = torch.cat([self.flow.transform(*chunk)[0] for chunk in rows])
        x, z = (part - part.mean(0) for part in (x.flatten(1).double(), z.double()))
        basis = torch.linalg.qr(x).Q
        return {"linear_gap": float((z - basis @ (basis.T @ z)).norm() / z.norm())}
