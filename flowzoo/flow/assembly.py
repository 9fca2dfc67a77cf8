"""Making a flow from its architecture: the completed specs of its layers, prior and summary."""

import math
from typing import Any

from flowzoo.errors import FlowzooError
from flowzoo.flow.budget import allocation_limit
from flowzoo.flow.chain import made
from flowzoo.flow.codec import Codec
from flowzoo.flow.flow import Flow
from flowzoo.registry import complete, factory, names_in

MAX_LAYERS = 1000
MAX_VALUES = 1 << 31


def check_architecture(architecture: dict[str, Any]) -> dict[str, Any]:
    """The architecture with every name and option checked and every default spelt out."""
    too_many = FlowzooError(f"A flow can have at most {MAX_LAYERS} layers.")
    if len(architecture["layers"]) > MAX_LAYERS:
        raise too_many
    layers = [complete("layer", spec) for spec in architecture["layers"]]
    if sum(kind == "layer" for spec in layers for kind, _ in names_in("layer", spec)) > MAX_LAYERS:
        raise too_many
    summary = architecture.get("summary")
    return {
        "name": str(architecture["name"]),
        "layers": layers,
        "prior": complete("prior", architecture["prior"]),
    } | ({} if summary is None else {"summary": complete("summary", summary)})


def assemble(
    architecture: dict[str, Any],
    codec: Codec,
    limit: int = MAX_VALUES,
    too_large: str = f"The model would hold over {MAX_VALUES:,} values. Lower its width or depth.",
) -> Flow:
    """An untrained flow in eval mode, from a checked architecture."""
    features, context, summary = math.prod(codec.shape), codec.context_coder.size, None
    with allocation_limit(limit, too_large):
        if "summary" in architecture:
            if not context:
                raise FlowzooError("A summary needs given columns. Add --target or --given.")
            summary = factory("summary", architecture["summary"])(features, context)
            if summary.values:
                codec.context_coder.repeat(summary.values)
            context = summary.size
        makers = (factory("layer", spec) for spec in architecture["layers"])
        layers = made(makers, codec.shape, context)
        prior = factory("prior", architecture["prior"])(features, context)
    return Flow(codec, layers, prior, architecture, summary).eval()
