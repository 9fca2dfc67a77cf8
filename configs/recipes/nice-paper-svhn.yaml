# The NICE paper's setting for SVHN.
data:
  dataset: svhn
model:
  name: nice-paper
  whitening: [zca]
  width: 2000
  hidden_layers: 4
