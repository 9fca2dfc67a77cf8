"""One run from its config to its folder: the trainer, checkpoints, resuming, processes, W&B."""
