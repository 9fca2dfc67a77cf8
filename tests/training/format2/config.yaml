seed: 0
data:
  dataset: null
  path: /data/rows.csv
  val: null
  test: null
  root: /data
  val_fraction: auto
  batch_size: 32
  drop: []
  given: []
  weight: null
  kinds: {}
  infer: true
  min_count: 5
  missing: null
  resize: null
  label: null
  encoding: utf-8
  separator: null
  decimal: null
  header: null
  skip: null
model:
  name: any-order
  prior: normal
  scaling: standard
  width: 8
  blocks: 1
  question_width: 4
  bins: 2
  dropout: 0.3
  map:
    name: logistic-mixture
    components: 3
  layers:
  - name: any-order
    map:
      name: logistic-mixture
      components: 3
    width: 8
    blocks: 1
    question_width: 4
    bins: 2
    dropout: 0.3
optim:
  objective:
    name: any-order
    every: 1
  name: muon
  lr: 0.03
  muon_lr: 0.02
  momentum: 0.0
  weight_decay: 0.5
  schedule: one-cycle
  warmup: 0.05
  effort: 6
  average: 0.1
  patience: null
  bfloat16: auto
  compile: false
trainer:
  max_epochs: 4
wandb:
  mode: null
  project: flowzoo
  entity: null
  group: null
  name: null
metrics: []
