# NICE on MNIST under the paper's protocol (uniform noise, no logit), in a few minutes.
data:
  dataset: mnist
model: nice
trainer:
  max_epochs: 30
