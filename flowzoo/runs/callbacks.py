"""What a run keeps while it trains: the averaged weights and the best ones."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from flowzoo.flow.flow import Flow

LEAST_PATIENCE = 100  # steps
FEWEST_SIDE_STEPS = 300  # which side parts get, however soon the rest is done


def copy_of(flow: Flow) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in flow.state_dict().items()}


class Averaging(Callback):
    """Validation sees the weights' running mean over about the last `share` of the steps so far.

    Buffers are not averaged, and the window starts at one step, so nothing lags behind its start.
    """

    def __init__(self, share: float) -> None:
        self.share = share
        self.means: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.weights = [weight.detach() for weight in pl_module.parameters()]
        starts = self.means or self.weights
        self.means = [mean.to(pl_module.device, copy=True) for mean in starts]

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        torch._foreach_lerp_(self.means, self.weights, 1 / (1 + self.share * trainer.global_step))

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        for weight, mean in zip(pl_module.parameters(), self.means, strict=False):
            held = weight.detach().clone()
            weight.data.copy_(mean)
            mean.copy_(held)

    # Swapping again puts both back. This callback comes last, so the others have seen the means.
    on_validation_end = on_validation_start

    def state_dict(self) -> dict[str, Any]:
        return {"means": self.means}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.means = state_dict["means"]


class KeepBest(Callback):
    """Holds the best validation's weights. Stops a run that diverges, or that runs out of patience.

    `patience` is the share of the run's steps that may pass without a new best while the training
    rows score better than they did then. If they do not, the learning rate is still too high to
    tell, and the run goes on. The objective's `side` parts have a best of their own.
    """

    def __init__(self, patience: float | None) -> None:
        self.patience = patience
        self.weights: dict[str, Tensor] = {}
        self.score = -math.inf
        self.step, self.train = 0, -math.inf
        self.diverged: int | None = None
        self.side: dict[str, Tensor] = {}
        self.side_score = -math.inf

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures, step = pl_module.latest, trainer.global_step
        train = figures.get("train_log_prob", -math.inf)
        if figures.get("side", -math.inf) > self.side_score:
            self.side_score = figures["side"]
            self.side = {name: value.clone() for name, value in pl_module.side_weights().items()}
        if math.isnan(figures["floored"]):
            self.diverged, trainer.should_stop = step, True
        elif figures["floored"] > self.score:
            self.score, self.step, self.weights = figures["floored"], step, copy_of(pl_module.flow)
            self.train = train
        elif self.patience and trainer.state.fn == "fit" and train > self.train:
            waited = step - self.step > max(
                self.patience * trainer.estimated_stepping_batches, LEAST_PATIENCE
            )
            trainer.should_stop |= waited and (not self.side or step >= FEWEST_SIDE_STEPS)

    def state_dict(self) -> dict[str, Any]:
        kept = ("weights", "score", "step", "train", "diverged", "side", "side_score")
        return {name: getattr(self, name) for name in kept}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
