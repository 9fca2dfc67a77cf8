"""The integrands of the unconstrained maps: φ(N(t)) for three kinds of N."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from flowzoo import Integrand, Pieces, Quadrature
from flowzoo_plugins.numerics.elu_integral import phi

NODE_CHUNK_VALUES = 1 << 21
NUDGE = 1e-30  # a step in t that moves only the units that are exactly at zero
INT32_BITS, FLOAT32_BITS = 31, 23  # without the sign, and without the exponent
MOST_INDEX_BITS = 13  # which leaves a key 18 bits, or steps of 4e-6


class Knots(Integrand):
    """N runs in straight lines between its values at evenly spaced knots.

    Args:
        values: N at t = 0, step, 2 step, …, with the knots along the first of three axes.
        step: the distance between knots.
        length: the upper end of each integral, shaped like `values[0]`.
    """

    def __init__(self, values: Tensor, step: float, length: Tensor) -> None:
        self.values, self.step, self.length = values, step, length
        self._last: Tensor | None = None

    def _interpolate(self, t: Tensor) -> Tensor:
        """N at t, (points, ...)."""
        place = t / self.step
        k = place.detach().nan_to_num().floor().clamp(0, len(self.values) - 2)
        index = k.long()
        return torch.lerp(self.values.gather(0, index), self.values[1:].gather(0, index), place - k)

    def at(self, rule: Quadrature) -> Tensor:
        nodes = rule.nodes.to(self.length.dtype)
        return phi(self._interpolate(nodes[:, None, None] * self.length)).movedim(0, -1)

    def pieces(self) -> Pieces:
        start, end = self.values[:-1], self.values[1:]
        place = self.length / self.step
        reached = place.detach().floor().clamp_(0, len(start) - 1)
        numbers = torch.arange(len(start), dtype=place.dtype, device=place.device)
        behind = reached - numbers[:, None, None]
        # Not clamp(0, 1): on a knot, the gradient must go to exactly one of the two pieces.
        current = (1 - behind.abs()).relu_()
        share = behind.clamp(0, 1).addcmul(current, place - reached)
        end = torch.lerp(start, end, share)
        self._last = (end * current).sum(0)
        return Pieces(share * self.step, start, end, 0)

    def last(self) -> Tensor:
        return self._interpolate(self.length[None])[0] if self._last is None else self._last


class ReluSum(Integrand):
    """N(t) = Σᵣ aᵣ ReLU(cᵣ + wᵣ (origin + t)).

    Unit r switches once, at origin + t = −cᵣ / wᵣ. Between switches N is a line I + S t, whose
    I and S are running sums over the units.

    Args:
        a, w: the outer and inner weights of m units, (n, m).
        c: their biases, (rows, n, m).
        origin: where the integral starts.
        length: the upper end of each integral, (rows, n).
    """

    def __init__(self, a: Tensor, c: Tensor, w: Tensor, origin: float, length: Tensor) -> None:
        self.a, self.c, self.w, self.origin, self.length = a, c, w, origin, length
        self._last: Tensor | None = None

    def _switches(self) -> Tensor:
        w = self.w.detach() + 0.0  # turns −0.0 into 0.0, which counts as rising
        return torch.addcmul(w.new_full((), -self.origin), self.c.detach(), -1 / w)

    def at(self, rule: Quadrature) -> Tensor:
        """In O(m + Q): each unit goes into the bin of the first node after its switch."""
        count = len(rule.nodes)
        u = self._switches().div_(self.length.detach()[..., None]).nan_to_num_(0, 2, -1)
        # At its switch a rising unit adds its line to N, and a falling one takes its line away.
        bins, falling = rule.locate(u), self.a * (self.w < 0)
        jump, empty = self.a - 2 * falling, self.c.new_zeros(*self.length.shape, count + 1)

        def at_nodes(term: Tensor) -> Tensor:
            """Σ aᵣ termᵣ over the units that are active at each node."""
            jumps = empty.scatter_add(-1, bins, (jump * term).expand_as(self.c))
            return jumps.cumsum(-1)[..., :-1] + (falling * term).sum(-1, keepdim=True)

        intercept, slope = at_nodes(self.c), at_nodes(self.w)
        n = intercept + slope * (self.origin + self.length[..., None] * rule.nodes.to(slope.dtype))
        if rule.ends_at_one:
            self._last = n[..., -1]
        return phi(n)

    def pieces(self) -> Pieces:
        length = self.length[..., None]
        first = self.c + self.w * self.origin  # each unit's input at t = 0
        with torch.no_grad():
            # Numbers 0 and 1 stand for truth values, and a unit at zero counts as it is just after.
            nudged = first.detach().add(self.w.detach(), alpha=NUDGE)
            on, switches = nudged.sign().relu_(), nudged.div_(-self.w.detach())
            switching = switches.minimum(length.detach() - switches).sign_().relu_()
            switches = switches.abs_().div_(switching).nan_to_num_(torch.inf, torch.inf)
        order = _finite_first(switches / length.detach())
        switches = switches.gather(-1, order)

        def in_order(values: Tensor) -> Tensor:
            return values.expand_as(first).gather(-1, order)

        def running(before: Tensor, jumps: Tensor) -> Tensor:
            return torch.cat([before.sum(-1, keepdim=True), jumps], -1).cumsum(-1)

        # A rising unit adds its line to N at its switch, and a falling one takes its line away.
        w, active = in_order(self.w), self.a * on
        jump = in_order(self.a) * (w.detach().sign() * in_order(switching))
        intercept = running(active * first, jump * in_order(first))
        slope = running(active * self.w, jump * w)
        # The switches need no gradient, since N is continuous there.
        inner = switches.minimum(length)
        left = torch.cat([torch.zeros_like(length), inner], -1)
        right = torch.cat([inner, length], -1)
        end = intercept.addcmul(slope, right)
        self._last = end[..., -1]
        return Pieces(right - left, intercept.addcmul(slope, left), end, -1)

    def last(self) -> Tensor:
        if self._last is not None:
            return self._last
        units = self.c.addcmul(self.w, self.origin + self.length[..., None]).relu()
        return (self.a * units).sum(-1)


class NodeByNode(Integrand):
    """Any N, evaluated at each node of the rule.

    Args:
        network: N, a function from (points, rows, n) to the same.
        width: its hidden units, which size the chunks.
        length: the upper end of each integral, (rows, n).
    """

    def __init__(self, network: Callable[[Tensor], Tensor], width: int, length: Tensor) -> None:
        self.network, self.width, self.length = network, width, length

    def evaluate(self, t: Tensor) -> Tensor:
        """N in chunks of points. The backward pass recomputes each, so memory stays bounded."""
        chunks = t.split(max(1, NODE_CHUNK_VALUES // (self.length.numel() * self.width)))
        if len(chunks) == 1 or not torch.is_grad_enabled():
            return torch.cat([self.network(chunk) for chunk in chunks])
        return torch.cat([checkpoint(self.network, part, use_reentrant=False) for part in chunks])

    def at(self, rule: Quadrature) -> Tensor:
        t = rule.nodes.to(self.length.dtype)[:, None, None] * self.length
        return phi(self.evaluate(t)).movedim(0, -1)

    def last(self) -> Tensor:
        return self.network(self.length[None])[0]


def _finite_first(keys: Tensor) -> Tensor:
    """The indices that sort the last axis, at least as far as any row's keys are finite.

    A key is from 0 to 1, or infinite.
    """
    if keys.device.type != "cpu" or torch.compiler.is_compiling():
        return keys.argsort(-1)
    return _NumpySort.apply(keys)


class _NumpySort(torch.autograd.Function):
    """NumPy sorts eight times faster than torch on a CPU. As a Function it suits `torch.func`."""

    @staticmethod
    def forward(keys: Tensor) -> Tensor:
        values = keys.numpy()
        most = int((values < np.inf).sum(-1, np.int32).max())
        bits = (keys.shape[-1] - 1).bit_length()
        if keys.dtype != torch.float32 or bits > MOST_INDEX_BITS:
            return torch.from_numpy(values.argsort(-1)[..., :most])
        # One int32 holds a key and its index, and sorts three times faster. Keys within 4e-6 may
        # come out swapped, which changes the integral by the square of that.
        levels = 1 << min(INT32_BITS - bits, FLOAT32_BITS)
        coarse = (keys * (levels - 2)).clamp_(max=levels - 1).int().mul_(1 << bits)
        packed = coarse.add_(torch.arange(keys.shape[-1], dtype=torch.int32))
        packed.numpy().sort(-1)
        return (packed[..., :most] & ((1 << bits) - 1)).long()

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> None:
        return None

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int], *keys: Tensor) -> tuple[Tensor, int]:
        return _NumpySort.apply(keys[0].movedim(in_dims[0], 0)), 0
