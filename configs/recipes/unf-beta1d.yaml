# The unconstrained flow on a mixture of betas.
data:
  dataset: beta1d
model: unf
