"""The one LightningModule, for every flow."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from flowzoo.config.settings import RUN_ONLY, OptimSettings, checked
from flowzoo.errors import FlowzooError
from flowzoo.flow.contracts import Conditioner
from flowzoo.flow.flow import Flow
from flowzoo.registry import complete, factory
from flowzoo.training.batches import Batch, Stream
from flowzoo.training.compiling import compiled, repays
from flowzoo.training.contracts import Objective, Step
from flowzoo.training.metrics import LogLikelihood
from flowzoo.training.optimizers import has_bfloat16, make_optimizer, one_cycle
from flowzoo.training.target import LogDensity, Target

WITHOUT_DATA = "reverse-kl"  # the objective for a log-density
MOST_LOSSES = 4096


class FlowModule(LightningModule):
    """Trains `flow` by its objective, which is maximum likelihood by default.

    It logs `val/log_prob`, `test/log_prob` and, at each validation, `train/log_prob`. With one
    of flowzoo's DataModules it first fits the flow's scaling to the data, unless that was done.
    From another loader it takes a tensor of rows, or rows and their context.

    Args:
        flow: the flow to train.
        log_density: the objective's target. The default objective is then reverse KL, for which
            a batch only says how many rows to draw.
        floor: `latest["floored"]` is the validation mean with no row counted below this.
        optim: the keys of the config's `optim` section.
    """

    def __init__(
        self,
        flow: Flow,
        log_density: LogDensity | Target | None = None,
        *,
        floor: float = -math.inf,
        **optim: Any,
    ) -> None:
        super().__init__()
        self.flow = flow.train()
        if refused := RUN_ONLY & optim.keys():
            raise FlowzooError(
                f"optim.{min(refused)} works only through flowzoo.fit. Use a callback."
            )
        self.settings = checked(OptimSettings, optim, "optim")
        self.likelihood = torch.nn.ModuleDict(
            {s: LogLikelihood() for s in ("val", "floored", "side", "test")}
        )
        self.latest: dict[str, Any] = {}
        """The last validation's or test's figures, with the training mean since the one before."""
        self.floor = floor
        self.losses: list[Tensor] = []
        self._projections = flow.projections()
        target: Any = log_density
        if not isinstance(target, Target | None):
            target = Target(target, flow.dtype)
        objective = optim.get("objective", WITHOUT_DATA) if target else self.settings.objective
        spec = complete("objective", objective)
        self._objective: Objective = factory("objective", spec)(flow, target)
        self._score: Callable[[Step], Tensor] = self._objective

    def forward(self, x: Any, context: Any = None) -> Tensor:
        return self.flow.log_prob(x, context)

    def setup(self, stage: str) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        names, theirs = [line[0] for line in self.flow.codec.summary()], getattr(data, "names", [])
        if theirs != names and sorted(theirs) == sorted(names):
            raise FlowzooError(
                "The columns are not in the flow's order. Give the DataModule flow=."
            )
        # Later hooks run after the replicas have been made equal, and would let them drift apart.
        if stage == "fit" and not self.flow.initialized and hasattr(data, "shuffled"):
            rows = data.shuffled()
            self.flow.eval().initialize(self.flow.codec.check(rows.values), rows.context)
        if stage == "fit" and self.trainer.world_size > 1:
            # Each process has fitted the scaling on its own, and rounding may have set them apart.
            self.flow.load_state_dict(self.trainer.strategy.broadcast(self.flow.state_dict()))

    def on_fit_start(self) -> None:
        wanted = self.settings.bfloat16
        mixed = "16" in self.trainer.precision
        bfloat16 = mixed or (has_bfloat16(self.device) if wanted == "auto" else wanted)
        for part in self.flow.train().modules():
            if isinstance(part, Conditioner):
                part.low_precision = bfloat16 and self.flow.dtype == torch.float32

    def on_train_start(self) -> None:
        auto = self.settings.compile == "auto"
        wanted = repays(self.trainer) if auto else self.settings.compile
        if wanted and self._objective.compiles:
            self._score = compiled(self._objective, self.device, quiet=auto)
        self.flow.initialized.fill_(True)  # fitting the scaling now would undo the training
        self.flow.calibration = None  # its p-values were those of the weights before

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Each process's own, since early stopping reads their mean and must resume exactly.
        mine = torch.tensor([loss.item() for loss in self.losses], dtype=self.flow.dtype)
        shared = self.all_gather(mine) if self.trainer.world_size > 1 and len(mine) else mine[None]
        checkpoint["losses"] = shared.cpu()  # type: ignore[union-attr]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.losses = list(checkpoint["losses"][self.global_rank % len(checkpoint["losses"])])

    def configure_optimizers(self) -> Any:
        # Under mixed precision, Lightning refuses to clip the gradients of a fused optimizer.
        fused = not self.trainer.gradient_clip_val
        optimizer = make_optimizer(self.flow, self.settings, fused, self._objective)
        if self.settings.schedule == "constant":
            return optimizer
        steps = self.trainer.estimated_stepping_batches
        if not 0 <= steps < math.inf:
            raise FlowzooError(
                "The one-cycle schedule needs trainer.max_epochs or trainer.max_steps. "
                "Set one, or optim.schedule=constant."
            )
        schedule = one_cycle(optimizer, steps, self.settings.warmup)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if not isinstance(batch, Batch):
            rows, *rest = batch if isinstance(batch, list | tuple) else (batch,)
            rows = self.flow.codec.check(rows)
            context = rest[0].reshape(len(rows), -1) if self.flow.codec.context else None
            batch = Batch(rows, context)
        return Batch(*(part.to(device) if isinstance(part, Tensor) else part for part in batch))  # type: ignore[arg-type]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        rows, context, weight, place = batch

        def uniform(shape: tuple[int, ...], stream: int) -> Tensor:
            drawn = place.noise(shape, stream) if place else torch.rand(len(rows), *shape)
            return drawn.to(rows.device)

        codec, count = self.flow.codec, self._objective.draws
        noise = uniform(codec.shape, Stream.NOISE) if codec.noisy else None
        draws = uniform((count,), Stream.OBJECTIVE) if count else None
        scores = self._score(Step(rows, context, noise, draws, self.global_step))
        # DDP takes the mean over processes, whose shares of the batch may differ by a row.
        share = place.processes / place.size if place else 1 / len(rows)
        loss = (scores if weight is None else scores * weight).sum() * -share
        self.losses.append(loss.detach())
        if len(self.losses) >= MOST_LOSSES:  # an endless epoch must not hoard them
            self.losses = self.losses[MOST_LOSSES // 2 :]
        if place and place.processes > 1:  # DDP waits for a gradient of every weight
            return loss + sum(0 * w.sum() for w in self._objective.resting(self.global_step))
        return loss

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        for weight in self._objective.resting(self.global_step):
            weight.grad = None

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        for project in self._projections:
            with torch.no_grad():
                project()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        scores = self.predict_step(batch)
        self.likelihood["val"].update(scores, batch.weight)  # type: ignore[operator]
        self.likelihood["floored"].update(scores.clamp(min=self.floor), batch.weight)  # type: ignore[operator]
        if self._objective.side:
            scores = self._objective.side_score(batch.rows, batch.context)
            self.likelihood["side"].update(scores, batch.weight)  # type: ignore[operator]

    def side_weights(self) -> dict[str, Tensor]:
        """Those of the objective's `side` parts, under their names in the flow."""
        parts = (name for name, part in self.flow.named_modules() if part in self._objective.side)
        starts = tuple(f"{name}." for name in parts)
        return {k: v for k, v in self.flow.state_dict().items() if k.startswith(starts)}

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.likelihood["test"].update(self.predict_step(batch), batch.weight)  # type: ignore[operator]

    def predict_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        return self.flow.log_prob(batch.rows, batch.context)

    def on_validation_epoch_end(self) -> None:
        self._report("val")
        self.latest["floored"] = self._take("floored")["log_prob"]
        if self._objective.side:
            self.latest["side"] = self._take("side")["log_prob"]
        if self.losses:
            mean = -torch.stack([loss.to(self.device) for loss in self.losses]).double().mean()
            mean = self.trainer.strategy.reduce(mean)
            self.latest["train_log_prob"] = float(mean)
            self.log("train/log_prob", mean, batch_size=1)
            self.losses = []

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def _take(self, name: str) -> dict[str, Any]:
        metric = self.likelihood[name]
        assert isinstance(metric, LogLikelihood)
        figures = metric.compute()
        metric.reset()
        return figures

    def _report(self, split: str) -> None:
        self.latest = self._take(split)
        # Already summed over the processes, so every rank logs the same number.
        self.log(f"{split}/log_prob", self.latest["log_prob"], prog_bar=True, batch_size=1)
