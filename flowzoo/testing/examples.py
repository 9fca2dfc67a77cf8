"""Small random flows to run the checks on."""

from typing import Any

import torch

from flowzoo.errors import FlowzooError
from flowzoo.flow.assembly import assemble, check_architecture
from flowzoo.flow.contracts import MaskedConditioner, Shape
from flowzoo.flow.flow import Flow
from flowzoo.media import plain_codec
from flowzoo.registry import entries, find
from flowzoo.testing.checks import check_flow, check_reload, seeded

SUMMARIZED = 24  # values of a summary's context


@torch.no_grad()
def randomize(flow: Flow, seed: int = 0, strength: float = 0.4) -> Flow:
    """Fit `flow` to skewed, correlated rows in odd units, and perturb every weight.

    Most layers start as the identity, which passes any check.

    Args:
        flow: the flow to change in place, which is also returned.
        seed: of the rows and the perturbations.
        strength: the standard deviation of a weight's change, times the root of its fan-in.
    """
    with seeded(seed):
        noise = torch.randn(400, flow.features, dtype=torch.float64)
        rows = (0.4 * (noise + 0.7 * noise.roll(1, 1))).exp().reshape(-1, *flow.codec.row_shape)
        rows = (60 * rows).clamp(max=255).byte() if flow.codec.discrete else 30 * rows - 7
        context = torch.randn(len(rows), flow.codec.context) if flow.codec.context else None
        flow.initialize(rows, context)
        for weight in flow.parameters():
            inputs = {1: 1, 4: weight[0].numel()}.get(weight.ndim, weight.shape[-1])
            weight.add_(torch.randn_like(weight), alpha=strength * inputs**-0.5)
        for project in flow.projections():
            project()
    return flow


def flow_around(kind: str, spec: Any, shape: int | Shape = 2, context: int = 0) -> Flow:
    """A small randomized flow that uses one component.

    Args:
        kind: "layer", "map", "conditioner", "prior", "summary" or "quadrature".
        spec: the component's name, or `{"name": ..., option: value}`.
        shape: the number of columns, or an image's (channels, height, width).
        context: how many values condition each row.
    """
    name = spec["name"] if isinstance(spec, dict) else spec
    layer: Any = {
        "name": "autoregressive",
        "map": "integrated-knots",
        "conditioner": {"name": "masked-mlp", "width": 16},
    }
    if kind == "layer":
        layer = spec
    elif kind == "quadrature":
        layer["map"] = {"name": "integrated-knots", "quadrature": spec}
    elif kind not in ("prior", "summary"):
        layer[kind] = spec
    if kind == "conditioner" and not issubclass(find(kind, name).value, MaskedConditioner):
        layer |= {"name": "coupling", "mask": "channels"}
    prior = spec if kind == "prior" else "normal"
    summary = spec if kind == "summary" else None
    # A conditioner may refuse all maps but its own.
    others = [{"map": entry.name} for entry in entries("map")] if kind == "conditioner" else []
    refusals = []
    for change in [None, *others]:
        layers = [layer | change if change else layer]
        codec = plain_codec((shape,) if isinstance(shape, int) else shape, context)
        try:
            architecture = check_architecture(
                {"name": name, "layers": layers, "prior": prior, "summary": summary}
            )
            with seeded():
                return randomize(assemble(architecture, codec))
        except FlowzooError as error:
            refusals.append(error)
    raise refusals[0]


def check_component(
    kind: str, spec: Any, shapes: tuple[int | Shape, ...] = (1, 2, 5), reload: bool = True
) -> list[Flow]:
    """Run every check on small flows around one component, and return those flows.

    Args:
        kind: "layer", "map", "conditioner", "prior", "summary" or "quadrature".
        spec: the component's name, or `{"name": ..., option: value}`.
        shapes: each is tried without a context, and the last with one too. A summary always has
            a context, of 24 values.
        reload: whether to run `check_reload`, which needs a plugin with an entry point.
    """
    if kind == "summary":
        flows = [flow_around(kind, spec, shape, SUMMARIZED) for shape in shapes]
    else:
        flows = [flow_around(kind, spec, shape) for shape in shapes]
        flows.append(flow_around(kind, spec, shapes[-1], context=3))
    for flow in flows:
        check_flow(flow)
    if kind == "quadrature":
        _check_rule(flows[-2])
    if reload:
        check_reload(*flows)
    return flows


@seeded()
@torch.no_grad()
def _check_rule(flow: Flow) -> None:
    """A rule acts only in training mode, where it must come close to the closed form."""
    x = flow.sample(256)
    gap = (flow.train().encode(x) - flow.eval().encode(x)).abs().mean()
    if not gap < 0.02:
        raise AssertionError(f"The rule is off the exact integral by {gap:.2g} on average.")
