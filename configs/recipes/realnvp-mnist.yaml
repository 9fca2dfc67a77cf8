# A class-conditional RealNVP on MNIST, in a few minutes.
data:
  dataset: mnist
  given: [class]
model: realnvp
trainer:
  max_epochs: 2
