"""Measurements that any run can log at each validation, named in the config's `metrics`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from flowzoo.analysis.evaluation import TrueDensity, divergence
from flowzoo.analysis.pseudo import PseudoNetwork
from flowzoo.data.dataset import Rows
from flowzoo.errors import FlowzooError
from flowzoo.flow.flow import Flow
from flowzoo.flow.structure import Conditioned

ROWS = 256


class Diagnostics:
    """Made before training, since it remembers the weights that the flow starts from."""

    def __init__(
        self, flow: Flow, val: Rows, wanted: Sequence[str], truth: TrueDensity = None
    ) -> None:
        self.flow, self.wanted = flow, wanted
        self.rows = val[: max(ROWS, 4 * flow.features)]
        true = truth(val.values) if truth else None
        self.true_mean = None if true is None else float(true.mean())
        if "weight_distance" in wanted:
            self.start = self._weights()
        if "pseudo_gap" in wanted:
            layers = [layer for layer in flow.layers if isinstance(layer, Conditioned)]
            self.pseudo = {layer: PseudoNetwork(layer) for layer in layers}
            if not layers:
                raise FlowzooError("pseudo_gap needs a coupling or an autoregressive layer.")

    def measure(self, figures: dict[str, Any]) -> dict[str, float]:
        """The wanted measurements, and KL where the truth is known, after a validation."""
        found: dict[str, float] = {}
        if self.true_mean is not None:
            found |= divergence(
                math.inf if figures["outside"] else self.true_mean - figures["log_prob"]
            )
        with torch.inference_mode(False), torch.no_grad():
            for name in self.wanted:
                found |= getattr(self, name)()
        return found

    def _weights(self) -> Tensor:
        return torch.cat([weight.detach().flatten().cpu() for weight in self.flow.parameters()])

    def _chunks(self) -> Iterator[tuple[Tensor, Tensor | None]]:
        flow = self.flow
        for start in range(0, len(self.rows), flow.chunk_rows):
            part = self.rows[start : start + flow.chunk_rows]
            context = None if part.context is None else part.context.to(flow.device)
            x = flow.codec.encode(part.values.to(flow.device))[0]
            yield x.to(flow.dtype), flow.encode_context(context)

    def weight_distance(self) -> dict[str, float]:
        """‖θ − θ₀‖ over all trained weights, and that as a share of ‖θ₀‖."""
        distance = (self._weights() - self.start).norm()
        return {
            "weight_distance": float(distance),
            "weight_distance_relative": float(distance / self.start.norm()),
        }

    def pseudo_gap(self) -> dict[str, float]:
        """The root mean square of N − P, and that as a share of how far N has moved."""
        gaps, moves = [], []
        for x, context in self._chunks():
            for layer in self.flow.layers:
                if pseudo := self.pseudo.get(layer):  # type: ignore[call-overload]
                    now = pseudo.parameters()
                    start = {name: value.to(x.device) for name, value in pseudo.start.items()}
                    network = pseudo.network(now, x, context)
                    gaps.append((network - pseudo(now, x, context)).flatten())
                    moves.append((network - pseudo.network(start, x, context)).flatten())
                x = layer(x, context)[0]
        gap, move = (float(torch.cat(parts).square().mean().sqrt()) for parts in (gaps, moves))
        return {"pseudo_gap": gap, "pseudo_gap_relative": gap / move if move else 0.0}

    def linear_gap(self) -> dict[str, float]:
        """What the best linear map of x leaves of z, as a share of z's spread."""
        x = torch.cat([x for x, _ in self._chunks()])
        z = torch.cat([self.flow.transform(*chunk)[0] for chunk in self._chunks()])
        x, z = (part - part.mean(0) for part in (x.flatten(1).double(), z.double()))
        basis = torch.linalg.qr(x).Q
        return {"linear_gap": float((z - basis @ (basis.T @ z)).norm() / z.norm())}
