# The published unconstrained flow on the grid, under Adam and with its outer weights trained.
data:
  dataset: grid
  batch_size: 256
model:
  name: unf-paper
  width: 128
  quadrature: exact
  train_outer: true
optim: {name: adam, lr: 0.2, schedule: one-cycle}
trainer:
  max_epochs: 300
