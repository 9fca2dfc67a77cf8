# A class-conditional Glow on Fashion-MNIST, in a few minutes.
data:
  dataset: fashion-mnist
  given: [class]
model:
  name: glow
  width: 48
trainer:
  max_epochs: 5
