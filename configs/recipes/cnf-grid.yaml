# The constrained flow on a 5 x 5 grid of Gaussians.
data:
  dataset: grid
model: cnf
