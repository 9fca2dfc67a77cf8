# The default model on the MAF benchmark's POWER table. Add --model to try another.
data:
  dataset: {name: maf-table, table: power}
model: unf
