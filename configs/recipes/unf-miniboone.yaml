# The default model on the MAF benchmark's MINIBOONE table. Add --model to try another.
data:
  dataset: {name: maf-table, table: miniboone}
model: unf
