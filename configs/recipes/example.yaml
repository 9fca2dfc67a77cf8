# What `flowzoo fit` runs without an argument: a UNF on two spirals.
data:
  dataset: spirals
  batch_size: 512
model:
  name: unf
  depth: 4
  width: 64
  pieces: 8
trainer:
  max_epochs: 50
