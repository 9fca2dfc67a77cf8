# The mean of several small any-order networks; the default for one column given others.
model:
  members: 4
  width: 96
  blocks: 2
  waves: 4
  widening: 1.0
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
  batch_size: 512
optim:
  objective: {name: ensemble, smoothing: 0.02}
  name: muon
  lr: 4.0e-2
  muon_lr: 2.0e-2
  warmup: 0.05
  weight_decay: 0.1
  effort: 7
  average: 0.1
  patience: 0.3
cases:
  - when: {max_rows: 15000}
    model: {members: 8, width: 48, widening: 1.05}
    data: {batch_size: 256}
    optim: {muon_lr: 4.0e-2, weight_decay: 0.3, effort: 12, objective: {smoothing: 0.03}}
  - when: {max_rows: 3000}
    model: {widening: 1.2}
    data: {batch_size: 128}
    optim: {objective: {smoothing: 0.02}}
    # An epoch is a few steps here, and a validation takes as long as a step.
    trainer: {check_val_every_n_epoch: 2}
  - when: {max_rows: 1000}
    trainer: {check_val_every_n_epoch: 4}
  - when: {max_rows: 400}
    trainer: {check_val_every_n_epoch: 12}
