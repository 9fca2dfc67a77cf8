# The default model on the MAF benchmark's BSDS300 table. Add --model to try another.
data:
  dataset: {name: maf-table, table: bsds300}
model: unf
