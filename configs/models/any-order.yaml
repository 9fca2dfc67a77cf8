# One autoregressive layer with exact probabilities for discrete values; the default for mixed tables.
model:
  width: 128
  blocks: 2
  question_width: 96
  bins: 16
  dropout: 0.0
  map: {name: logistic-mixture, components: 8}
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
  objective: any-order
  name: muon
  lr: 1.0e-2
  muon_lr: 1.0e-2
  warmup: 0.05
  weight_decay: 0.1
  effort: 8
  average: 0.1
  patience: 0.3
  bfloat16: auto
