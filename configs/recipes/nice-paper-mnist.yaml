# The NICE paper's setting for MNIST.
data:
  dataset: mnist
model: nice-paper
