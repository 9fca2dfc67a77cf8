# A class-conditional Glow on MNIST, in a few minutes.
data:
  dataset: mnist
  given: [class]
model:
  name: glow
  width: 48
trainer:
  max_epochs: 5
