"""A training run without data: the flow's own samples against a log-density."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import torch

from flowzoo.config.settings import RunConfig, module_settings
from flowzoo.flow.flow import Flow
from flowzoo.inference.evidence import DensityFit, assess
from flowzoo.inference.start import covering_gaussian
from flowzoo.runs.clusters import starts_processes
from flowzoo.runs.processes import tied_to_parent
from flowzoo.runs.progress import ProgressBar
from flowzoo.runs.trainer import make_trainer, trial_trainer
from flowzoo.runs.workers import in_workers, needs_workers
from flowzoo.training.batches import Batch
from flowzoo.training.module import FlowModule
from flowzoo.training.target import LogDensity, Target

ANNEALED_SHARE = 0.4
RATE = 0.2  # of the model's own, since these gradients have heavier tails


def train_on_density(
    flow: Flow, log_density: LogDensity, config: RunConfig, steps: int, draws: int, progress: bool
) -> DensityFit:
    section = {"accelerator": "cpu", "gradient_clip_val": 5.0} | config.trainer
    if needs_workers(trial := trial_trainer(section)):
        job = partial(train_on_density, flow, log_density, config, steps, draws, progress)
        return in_workers(job, trial)
    start = covering_gaussian(log_density, flow.features, flow.dtype)
    flow.initialize(start.sample(torch.Size([4096 + 8 * flow.features])))
    optim = module_settings(config.optim)
    optim |= {"weight_decay": 0.0} if optim["weight_decay"] == "auto" else {}
    optim |= {key: optim[key] * RATE for key in ("lr", "muon_lr")}
    target = Target(log_density, flow.dtype, start, int(ANNEALED_SHARE * steps))
    module = FlowModule(flow, target, **optim)
    size = 256 if config.data.batch_size == "auto" else config.data.batch_size
    section |= {"max_epochs": 1, "max_steps": steps, "limit_val_batches": 0}
    with tied_to_parent(starts_processes(trial)):
        trainer = make_trainer(section, [ProgressBar()] if progress else [])
        trainer.fit(module, _Repeated(Batch(torch.empty(size, 0)), steps))
    flow.to(trainer.strategy.root_device).eval().zero_grad()
    flow.finish(flow.sample(256))
    found = assess(flow, log_density, draws)
    flow.cpu()
    return found


@dataclass
class _Repeated:
    """Not a list, which Lightning would take for several loaders."""

    batch: Batch
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        return repeat(self.batch, self.count)
