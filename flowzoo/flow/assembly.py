"""Making a flow from its architecture: the completed specs of its layers and its prior."""

import math
from typing import Any

from flowzoo.errors import FlowzooError
from flowzoo.flow.budget import allocation_limit
from flowzoo.flow.codecs import Codec
from flowzoo.flow.flow import Flow
from flowzoo.registry import complete, factory

MAX_LAYERS = 1000
MAX_VALUES = 1 << 31


def check_architecture(architecture: dict[str, Any]) -> dict[str, Any]:
    """The architecture with every name and option checked and every default spelt out."""
    if len(architecture["layers"]) > MAX_LAYERS:
        raise FlowzooError(f"A flow can have at most {MAX_LAYERS} layers.")
    return {
        "name": str(architecture["name"]),
        "layers": [complete("layer", spec) for spec in architecture["layers"]],
        "prior": complete("prior", architecture["prior"]),
    }


def assemble(
    architecture: dict[str, Any],
    codec: Codec,
    limit: int = MAX_VALUES,
    too_large: str = f"The model would hold over {MAX_VALUES:,} values. Lower its width or depth.",
) -> Flow:
    """An untrained flow in eval mode, from a checked architecture."""
    shape, context, layers = codec.shape, codec.context_coder.size, []
    with allocation_limit(limit, too_large):
        for spec in architecture["layers"]:
            layers.append(factory("layer", spec)(shape, context))
            shape = layers[-1].output_shape
        prior = factory("prior", architecture["prior"])(math.prod(shape), context)
    return Flow(codec, layers, prior, architecture).eval()
