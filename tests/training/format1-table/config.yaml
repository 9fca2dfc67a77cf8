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
  resize: null
  label: null
  encoding: utf-8
  separator: null
  decimal: null
  header: null
  skip: null
model:
  name: unf
  prior: normal
  scaling: robust
  depth: 1
  width: 4
  quadrature: exact
  nodes: 50
  pieces: 1
  blocks: 1
  dropout: 0.0
  layers:
  - asinh
  - cholesky
  - repeat: 1
    layers:
    - name: autoregressive
      flip: false
      map:
        name: integrated-knots
        pieces: 1
        quadrature: exact
        nodes: 50
      conditioner:
        name: masked-mlp
        width: 4
        blocks: 1
        dropout: 0.0
  - repeat: 1
    layers:
    - soft-tails
optim:
  name: muon
  lr: 0.01
  muon_lr: 0.04
  momentum: 0.0
  weight_decay: 0.3558
  schedule: one-cycle
  warmup: 0.1
  effort: 20
  average: 0.1
  patience: null
  bfloat16: false
  compile: auto
trainer:
  max_epochs: 4
wandb:
  mode: null
  project: flowzoo
  entity: null
  group: null
  name: null
metrics: []
