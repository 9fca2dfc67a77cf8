# The unconstrained flow in its practical form, and the default for tables.
model:
  depth: 3
  width: 128
  prior: normal
  quadrature: exact
  nodes: 50
  pieces: 2         # of the integrand, on each side of zero
  blocks: 1
  dropout: 0.0
  scaling: robust
  layers:
    - asinh
    - cholesky
    - repeat: ${model.depth}
      layers:
        - name: autoregressive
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
    # The other priors have heavy tails of their own.
    - repeat: ${flowzoo.count:[${model.prior}], normal}
      layers: [soft-tails]
optim:
  name: muon
  lr: 1.0e-2
  muon_lr: 2.5e-2
  warmup: 0.03
  weight_decay: auto
  effort: 8
  average: 0.1
  patience: 0.3
  compile: auto
cases:
  - when: {max_rows: 10000}
    optim: {muon_lr: 4.0e-2, warmup: 0.1}
  - when: {max_columns: 16}
    model: {pieces: 4}
  - when: {max_columns: 2}
    model: {width: 64, pieces: 16}
    optim: {effort: 12}
  - when: {max_columns: 1}
    model: {width: 8}
  - when: {discrete: true}
    optim: {effort: 20}
