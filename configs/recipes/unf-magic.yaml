# The practical UNF on the MAGIC telescope's table.
data:
  dataset: magic
model: unf
