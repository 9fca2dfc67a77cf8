"""Training the flow that `fit_density` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from flowzoo.config.settings import OptimSettings, RunConfig, module_settings
from flowzoo.errors import FlowzooError
from flowzoo.flow.flow import Flow
from flowzoo.inference.box import Box
from flowzoo.inference.calling import Density
from flowzoo.registry import complete
from flowzoo.runs.clusters import starts_processes
from flowzoo.runs.processes import tied_to_parent
from flowzoo.runs.progress import ProgressBar
from flowzoo.runs.trainer import make_trainer, trial_trainer
from flowzoo.runs.workers import in_workers, needs_workers
from flowzoo.tables.codecs.spread import SpreadCodec
from flowzoo.tables.codecs.table import Layout
from flowzoo.tables.columns import plain_columns
from flowzoo.training.batches import Batch
from flowzoo.training.module import FlowModule
from flowzoo.training.target import LogDensity, Target

BATCH = 256
LIKELIHOOD = OptimSettings.objective
REFINING_RATE = 0.2  # of the model's own, since a target's gradients have heavier tails


def codec_within(box: Box) -> SpreadCodec:
    """So that the flow has no mass outside the bounds, and its file keeps them."""
    columns = plain_columns(box.features)
    for column, low, high in zip(columns, box.low, box.high, strict=True):
        column.low, column.high = (float(end) if end.isfinite() else None for end in (low, high))
        if (column.low, column.high) != (None, None):
            column.kind = "bounded"
    return SpreadCodec(Layout(columns))


class Fitter:
    """Trains `flow` on samples by their likelihood, and then by any other `optim.objective`.

    Attributes:
        device: where it trains.
    """

    def __init__(self, flow: Flow, config: RunConfig, steps: int) -> None:
        self.flow, self.config, self.steps = flow, config, steps
        self.section = {"accelerator": "cpu", "gradient_clip_val": 5.0} | config.trainer
        self.device = trial_trainer(self.section).strategy.root_device
        self.refines = complete("objective", config.optim.objective)["name"] != LIKELIHOOD

    def check(self, density: Density) -> None:
        """Refuse before the sampler has spent anything."""
        if self.refines and density.numpy:
            raise FlowzooError(
                "An optim.objective other than likelihood needs a log_density written with torch."
            )

    def fit(self, samples: Tensor, density: Density, progress: bool) -> Flow:
        """The trained flow, on the CPU and in eval mode."""
        return self._fit(samples, density.function if self.refines else None, progress)

    def _fit(self, samples: Tensor, log_density: LogDensity | None, progress: bool) -> Flow:
        flow, trial = self.flow, trial_trainer(self.section)
        if needs_workers(trial):
            return in_workers(partial(self._fit, samples, log_density, progress), trial)
        flow.initialize(samples)
        optim = module_settings(self.config.optim)
        optim |= {"weight_decay": 0.0} if optim["weight_decay"] == "auto" else {}
        modules = [FlowModule(flow, **optim | {"objective": LIKELIHOOD})]
        if log_density is not None:
            optim |= {key: optim[key] * REFINING_RATE for key in ("lr", "muon_lr")}
            modules.append(FlowModule(flow, Target(log_density, flow.dtype), **optim))
        size = BATCH if self.config.data.batch_size == "auto" else self.config.data.batch_size
        section = self.section | {"max_epochs": 1, "max_steps": self.steps, "limit_val_batches": 0}
        with tied_to_parent(starts_processes(trial)):
            for module in modules:
                trainer = make_trainer(section, [ProgressBar()] if progress else [])
                own = samples[trainer.global_rank :: trainer.world_size]
                trainer.fit(module, _Batches(own, size, self.steps))
        flow.cpu().eval().zero_grad()
        flow.finish(samples)
        return flow


@dataclass
class _Batches:
    """Not a list, which Lightning would take for several loaders."""

    samples: Tensor
    size: int
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(self.count):
            yield Batch(self.samples[torch.randint(len(self.samples), (self.size,))])
