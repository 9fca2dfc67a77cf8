"""The batch size, the weight decay and the length of a run, where the config says `auto`."""

import math
from dataclasses import replace

from flowzoo.config.settings import Facts, RunConfig
from flowzoo.errors import FlowzooError

FEWEST_STEPS, FEWEST_VALIDATIONS = 300, 10
BATCHES_IN_AN_EPOCH, SMALLEST_BATCH, LARGEST_BATCH = 16, 32, 512
# Discrete columns need sharper functions, and their noise already damps overfitting.
DECAY, DISCRETE_DECAY = 5, 1.5


def settled(config: RunConfig, facts: Facts) -> RunConfig:
    """The config with each `auto` replaced by what suits the size of the training data."""
    rows, size, decay = int(facts.rows), config.data.batch_size, config.optim.weight_decay
    if size == "auto":
        size = 2 ** int(math.log2(rows / BATCHES_IN_AN_EPOCH))
        size = min(max(size, SMALLEST_BATCH), LARGEST_BATCH)
    size = min(size, rows)
    if decay == "auto":
        crowding = math.sqrt((facts.columns + facts.context) / rows)
        decay = round(min(1, (DISCRETE_DECAY if facts.discrete else DECAY) * crowding), 4)
    trainer, batches = dict(config.trainer), rows // size
    if trainer["max_epochs"] == "auto":
        steps, limit = trainer.get("max_steps") or -1, trainer.get("limit_train_batches") or 1.0
        taken = min(batches, limit) if type(limit) is int else int(batches * limit)
        together = trainer.get("accumulate_grad_batches") or 1
        each = max(1, math.ceil(taken / together))  # optimizer steps in an epoch
        if steps < 0:
            steps = max(config.optim.effort * math.sqrt(rows), FEWEST_STEPS)
            if each > steps / FEWEST_VALIDATIONS and "limit_train_batches" not in trainer:
                # Each "epoch" then takes the next part of the shuffled rows.
                each = math.ceil(steps / FEWEST_VALIDATIONS)
                trainer["limit_train_batches"] = each * together
        trainer["max_epochs"] = math.ceil(steps / each)
    interval = trainer.get("val_check_interval")
    if type(interval) is int and trainer.get("check_val_every_n_epoch", 1) and interval > batches:
        raise FlowzooError(f"trainer.val_check_interval can be at most an epoch's {batches} steps.")
    data, optim = replace(config.data, batch_size=size), replace(config.optim, weight_decay=decay)
    return replace(config, data=data, optim=optim, trainer=trainer)
