# The mean of several small any-order networks; the default for one column given others.
model:
  members: 8
  width: 48
  blocks: 2
  waves: 4
  widening: 1.05
  question_width: 64
  bins: 8
  dropout: 0.0
  map: {name: logistic-mixture, components: 3}
  prior: normal
  layers:
    - name: ensemble
      members: ${model.members}
      waves: ${model.waves}
      widening: ${model.widening}
      map: ${model.map}
      width: ${model.width}
      blocks: ${model.blocks}
      question_width: ${model.question_width}
      bins: ${model.bins}
      dropout: ${model.dropout}
data:
  batch_size: 256
optim:
  objective: {name: ensemble, smoothing: 0.03}
  name: muon
  lr: 4.0e-2
  muon_lr: 4.0e-2
  warmup: 0.05
  weight_decay: 0.3
  effort: 13
  average: 0.1
  patience: 0.3
cases:
  - when: {max_rows: 3000}
    model: {widening: 1.2}
    data: {batch_size: 128}
    optim: {effort: 12}
    trainer: {check_val_every_n_epoch: 2}
  # An epoch is then a few steps, and a validation takes as long as one.
  - when: {max_rows: 1000}
    trainer: {check_val_every_n_epoch: 4}
  - when: {max_rows: 400}
    trainer: {check_val_every_n_epoch: 12}
