# The constrained flow (not the continuous one) in its practical form.
model:
  depth: 3
  width: 128
  prior: normal
  units: 2          # tanh units in each coordinate's map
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
            name: constrained-units
            units: ${model.units}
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
  muon_lr: 4.0e-2
  weight_decay: auto
  effort: 8
  average: 0.1
  patience: 0.3
cases:
  - when: {max_columns: 16}
    model: {units: 4}
  - when: {max_columns: 2}
    model: {width: 64, units: 12}
    optim: {effort: 16}
  - when: {max_columns: 1}
    model: {width: 8}
  - when: {discrete: true}
    optim: {effort: 20}
