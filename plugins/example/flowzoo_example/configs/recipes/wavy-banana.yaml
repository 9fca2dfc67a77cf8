# The example model on the example data.
data:
  dataset: banana
model: wavy
