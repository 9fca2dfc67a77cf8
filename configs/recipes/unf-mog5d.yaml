# The unconstrained flow on four Gaussians in five dimensions.
data:
  dataset: mog5d
model: unf
