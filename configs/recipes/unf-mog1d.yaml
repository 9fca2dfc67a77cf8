# The unconstrained flow on three Gaussians on a line.
data:
  dataset: mog1d
model: unf
