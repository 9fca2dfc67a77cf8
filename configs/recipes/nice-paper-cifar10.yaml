# The NICE paper's setting for CIFAR-10.
data:
  dataset: cifar10
model:
  name: nice-paper
  whitening: [zca]
  width: 2000
  hidden_layers: 4
