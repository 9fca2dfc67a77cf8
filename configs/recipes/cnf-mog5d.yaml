# The constrained flow on four Gaussians in five dimensions.
data:
  dataset: mog5d
model: cnf
