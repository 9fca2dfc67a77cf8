# The published constrained flow on the grid, under Adam: its own SGD misses the modes.
data:
  dataset: grid
  batch_size: 128
model: cnf-paper
optim: {name: adam, lr: 0.1, schedule: one-cycle}
trainer:
  max_epochs: 40
