# wandb sweep docs/sweep.yaml, then the `wandb agent` line that it prints.
method: bayes
metric:
  name: val_log_prob
  goal: maximize
parameters:
  model.width:
    values: [32, 64, 128]
  optim.muon_lr:
    distribution: log_uniform_values
    min: 0.005
    max: 0.08
command:
  - flowzoo
  - fit
  - moons
  - wandb.mode=online
  - ${args_no_hyphens}
