"""The guarantees of a flow, each against something independent of the code that it checks."""

import copy
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from flowzoo.flow.flow import Flow
from flowzoo.testing.cubature import mass_by_cell


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def _exact(flow: Flow) -> Flow:
    return copy.deepcopy(flow).cpu().double().eval()


def _contexts(flow: Flow, *rows: int) -> Tensor | None:
    return torch.randn(*rows, flow.codec.context, dtype=flow.dtype) if flow.codec.context else None


def _rows(flow: Flow, count: int, spread: float = 1.0) -> Tensor:
    return flow.codec.random_rows(count, spread)


@seeded()
def check_jacobian(flow: Flow) -> None:
    """Each layer's log-determinant is that of its autograd Jacobian, in both directions.

    Args:
        flow: the flow to check. It is left as it is.
    """
    flow = _exact(flow)
    rows = torch.cat([_rows(flow, 3, 0.5), _rows(flow, 3), _rows(flow, 2, 8)])
    x, context = flow.codec.encode(rows)[0].double(), _contexts(flow, len(rows))
    if flow.summary is not None:
        context = flow.summary(context).detach()
    for layer in flow.layers:
        name = type(layer).__name__
        y, log_det = layer(x, context)
        _require(log_det.shape == (len(x),), f"{name}'s log_det must have shape (rows,).")
        usable = log_det != -math.inf  # such rows lie outside the layer's domain
        x, y = x[usable], y[usable].detach()
        context = None if context is None else context[usable]
        jacobians = []
        for direction, point in ((layer, x), (layer.inverse, y)):
            point = point.clone().requires_grad_()
            image, claimed = direction(point, context)
            columns = image.flatten(1).sum(0)  # rows are independent, so their sum will do
            slopes = [torch.autograd.grad(c, point, retain_graph=True)[0] for c in columns]
            jacobians.append(torch.stack(slopes, 1).flatten(2))
            error = (claimed - jacobians[-1].slogdet()[1]).abs().max()
            _require(
                error < 1e-5, f"{name}'s log-determinant is off the Jacobian's by {error:.2g}."
            )
        error = (jacobians[0] @ jacobians[1] - torch.eye(flow.features)).abs().max()
        _require(error < 1e-4, f"The Jacobian of {name}'s inverse is off by {error:.2g}.")
        x = y


@seeded()
@torch.no_grad()
def check_round_trip(flow: Flow) -> None:
    """decode(encode(x)) is x out to 1e4 standard deviations, and exactly x for pixels.

    Args:
        flow: the flow to check. It is left as it is.
    """
    flow = _exact(flow)
    for spread in (1, 10, 1e2, 1e4):
        x, context = _rows(flow, 64, spread), _contexts(flow, 64)
        back = flow.decode(flow.encode(x, context), context)
        supported = flow.log_prob(x, context) != -math.inf
        size = x.double().nan_to_num().flatten(1).norm(dim=1)
        change = (back.double() - x.double()).masked_fill(back.isnan() & x.isnan(), 0)
        error = change.flatten(1).norm(dim=1) / size.where(size > 0, 1)
        worst = error.masked_fill(~supported, 0).max()
        _require(worst < 1e-6, f"The round trip at {spread:g} σ is off by {worst:.2g} of a row.")


@seeded()
@torch.no_grad()
def check_density(flow: Flow, count: int = 20_000) -> None:
    """In one or two dimensions: the density integrates to one, and the samples follow it.

    Args:
        flow: the flow to check. It is left as it is.
        count: how many samples to compare with the density.
    """
    flow = _exact(flow)
    context = _contexts(flow)
    samples = flow.sample(count, context)
    _require(samples.isfinite().all(), "Some samples are not finite.")

    def in_one_turn(x: Tensor) -> Tensor:
        beyond = (flow.codec.wrapped(x) != x).any(-1)  # a circular column's density repeats
        return flow.log_prob(x, context).masked_fill(beyond, -math.inf)

    # A fault in the flow survives a finer integral, and a fault of the integral does not.
    for effort in (16,) if flow.features == 1 else (1, 4):
        mass, counts = mass_by_cell(in_one_turn, samples, effort)
        surprise = ((counts - mass * count) / (mass * count + 4).sqrt()).abs().max()
        if abs(mass.sum() - 1) < 1e-3 and surprise < 5:
            return
    _require(abs(mass.sum() - 1) < 1e-3, f"The density has mass {mass.sum():.4f}.")
    _require(surprise < 5, f"The samples stray from the density by {surprise:.1f} standard errors.")


@seeded()
@torch.no_grad()
def check_missing(flow: Flow) -> None:
    """NaN stays NaN and spoils no other row; a score ignores its batch; no rows give no result.

    Args:
        flow: the flow to check. It is left as it is.
    """
    flow = _exact(flow)
    x, context = _rows(flow, 4, 0.5), _contexts(flow)
    clean = flow.log_prob(x, context)
    _require(not clean.isnan().any(), "A finite row scores NaN.")
    alone = torch.cat([flow.log_prob(row[None], context) for row in x])
    _require(torch.allclose(alone, clean, 1e-9), "A row's score depends on its batch.")
    spoilt = x.to(torch.float64, copy=True)
    spoilt[0].view(-1)[-1] = math.nan
    scores = flow.log_prob(spoilt, context)
    if flow.codec.encode(spoilt)[0].isnan().any():  # or NaN is an empty cell, which is modelled
        _require(scores[0].isnan(), "A row with NaN scores a number.")
        _require(
            flow.encode(spoilt, context)[0].isnan().all(), "A row with NaN encodes to numbers."
        )
    _require(torch.allclose(scores[1:], clean[1:], 1e-9), "A row with NaN spoils the others.")
    if not flow.codec.discrete:
        z = torch.full((1, flow.features), math.nan)
        _require(flow.decode(z, context).isnan().all(), "NaN decodes to numbers.")
    _require(flow.log_prob(x[:0], context).shape == (0,), "An empty batch has a score.")
    _require(flow.sample(0, context).shape == x[:0].shape, "Zero samples have the wrong shape.")


_SCORE_AGAIN = """
import sys, flowzoo
from pathlib import Path
from safetensors.torch import load_file, save_file
for path in Path(sys.argv[1]).glob("*.model"):
    given = load_file(path.with_suffix(".rows"))
    scores = flowzoo.load(path).log_prob(given["x"], given.get("context"))
    save_file({"scores": scores.detach()}, path.with_suffix(".scores"))
"""


@seeded()
@torch.no_grad()
def check_reload(*flows: Flow) -> None:
    """Saved, and loaded in a new process, each flow gives the same scores.

    The new process finds only plugins that are installed with an entry point.

    Args:
        flows: the flows to check, which share one new process.
    """
    with tempfile.TemporaryDirectory() as folder:
        scores = []
        for i, flow in enumerate(copy.deepcopy(flow).cpu().eval() for flow in flows):
            x, context = _rows(flow, 16), _contexts(flow, 16)
            given = {"x": x} if context is None else {"x": x, "context": context}
            save_file(given, Path(folder, f"{i}.rows"))
            flow.save(Path(folder, f"{i}.model"))
            scores.append(flow.log_prob(x, context))
        command = [sys.executable, "-c", _SCORE_AGAIN, folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        _require(done.returncode == 0, f"A new process cannot load the flow:\n{done.stderr}")
        for i, before in enumerate(scores):
            after = load_file(Path(folder, f"{i}.scores"))["scores"]
            _require(
                torch.allclose(after, before, 1e-6), f"Flow {i} scores differently once loaded."
            )


def check_flow(flow: Flow) -> None:
    """Every check that applies to this flow, but for `check_reload`, which takes seconds.

    Args:
        flow: the flow to check. It is left as it is.
    """
    check_jacobian(flow)
    check_round_trip(flow)
    check_missing(flow)
    if flow.features <= 2 and not flow.codec.discrete:
        check_density(flow)
