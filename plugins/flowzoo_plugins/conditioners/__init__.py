"""Networks that give a map its parameters."""

from flowzoo import hookimpl
from flowzoo_plugins.conditioners.block_linear import BlockLinear
from flowzoo_plugins.conditioners.conv import Conv
from flowzoo_plugins.conditioners.conv_residual import ConvResidual
from flowzoo_plugins.conditioners.masked_linear import MaskedLinear
from flowzoo_plugins.conditioners.masked_mlp import MaskedMLP
from flowzoo_plugins.conditioners.mlp import MLP


@hookimpl
def flowzoo_conditioners() -> dict[str, type]:
    return {
        "mlp": MLP,
        "conv": Conv,
        "conv-residual": ConvResidual,
        "masked-linear": MaskedLinear,
        "masked-mlp": MaskedMLP,
        "block-linear": BlockLinear,
    }
