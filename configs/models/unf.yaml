# The unconstrained flow in its practical form, and the default for tables.
model:
  quadrature: exact
  nodes: 50
  pieces: 2         # of the integrand, on each side of zero
  blocks: 1
  dropout: 0.0
base:
  name: stack
  step:
    name: autoregressive
    flip: false
    map:
      name: integrated-knots
      pieces: ${model.pieces}
      quadrature: ${model.quadrature}
      nodes: ${model.nodes}
    conditioner:
      name: masked-mlp
      width: ${model.width}
      blocks: ${model.blocks}
      dropout: ${model.dropout}
optim:
  muon_lr: 2.5e-2
  warmup: 0.03
  compile: auto
cases:
  - when: {max_rows: 10000}
    optim: {muon_lr: 4.0e-2, warmup: 0.1}
  - when: {max_columns: 16}
    model: {pieces: 4}
  - when: {max_columns: 2}
    model: {width: 64, pieces: 16}
  - when: {max_columns: 2, discrete: false}
    optim: {effort: 12}
  - when: {max_columns: 1}
    model: {width: 8}
