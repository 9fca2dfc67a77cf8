"""Matrix products, through oneDNN where that is faster.

On a CPU torch gives float32 products to MKL, which takes two to three times as long as oneDNN on
AMD's processors. `torch.backends.mkldnn.enabled = False` turns this path off.
"""

from typing import Any

import torch
from torch import Tensor, nn

from flowzoo_plugins.numerics.elementary import by_hand

FEWEST_MULTIPLICATIONS = 1 << 21  # a smaller product does not repay oneDNN's start
SHORTEST_SIDE = 5
_SUITS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
# The operator is private, so a release of torch may lack it.
_onednn_linear: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)


def _pays(a: Tensor, b: Tensor) -> bool:
    return (
        _SUITS
        and _onednn_linear is not None
        and by_hand()
        and a.numel() * b.shape[1] >= FEWEST_MULTIPLICATIONS
        and min(a.shape) >= SHORTEST_SIDE
        and a.is_cpu
        and a.dtype == b.dtype == torch.float32
        and bool(torch.backends.mkldnn.enabled)
        and not torch.is_autocast_enabled("cpu")
    )


def product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a @ b + bias.

    Args:
        a, b: matrices.
        bias: a row or a column, if there is one.
    """
    if not _pays(a, b):
        return a @ b if bias is None else torch.addmm(bias, a, b)
    return _Product.apply(a, b, bias)


class Linear(nn.Linear):
    """`nn.Linear` on (rows, inputs), through `product`.

    Args:
        in_features, out_features, bias, device, dtype: as in `nn.Linear`.
    """

    def forward(self, x: Tensor) -> Tensor:
        return product(x, self.weight.T, self.bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(a, b, bias)
        # oneDNN has a fast kernel for a dense b or a dense transpose, but not for a slice of one.
        weight = b.T if b.is_contiguous() else b.T.contiguous()
        result = _onednn_linear(a, weight, None, "none", [], "")
        return result if bias is None else result.add_(bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), (a, b, bias), needs = grads, ctx.saved_tensors, ctx.needs_input_grad
        return (
            product(grad, b.T) if needs[0] else None,
            product(a.T, grad) if needs[1] else None,
            grad.sum_to_size(bias.shape) if needs[2] else None,
        )
