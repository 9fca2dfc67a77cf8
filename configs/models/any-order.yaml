# One autoregressive layer with exact probabilities for discrete values; the default for mixed tables.
model:
  width: 96
  blocks: 2
  question_width: 96
  bins: 32
  dropout: 0.2
  map: {name: logistic-mixture, components: 5}
  prior: normal
  layers:
    - name: any-order
      map: ${model.map}
      width: ${model.width}
      blocks: ${model.blocks}
      question_width: ${model.question_width}
      bins: ${model.bins}
      dropout: ${model.dropout}
optim:
  objective: {name: any-order, every: 2, ways: 1, decay: 0.15}
  name: muon
  lr: 3.0e-2
  muon_lr: 2.0e-2
  warmup: 0.05
  weight_decay: 0.3
  effort: 6
  average: 0.1
  patience: 0.3
  bfloat16: auto
cases:
  # Each way costs the cube of the columns.
  - when: {max_columns: 48}
    optim: {objective: {ways: 2}}
  - when: {max_rows: 20000}
    optim: {objective: {every: 1}}
  - when: {max_rows: 10000}
    model: {dropout: 0.3}
  - when: {max_rows: 8000, max_columns: 48}
    optim: {objective: {ways: 4, shown: 0.6}}
  - when: {max_rows: 3000}
    model: {width: 64, question_width: 64, bins: 8, map: {components: 3}}
    optim: {weight_decay: 0.5}
  - when: {max_rows: 3000, max_columns: 48}
    optim: {objective: {ways: 12, shown: 0.5}}
