# The default model on the MAF benchmark's GAS table. Add --model to try another.
data:
  dataset: {name: maf-table, table: gas}
model: unf
