# The default model on the MAF benchmark's HEPMASS table. Add --model to try another.
data:
  dataset: {name: maf-table, table: hepmass}
model: unf
