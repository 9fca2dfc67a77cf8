# The practical CNF on the MAGIC telescope's table.
data:
  dataset: magic
model: cnf
