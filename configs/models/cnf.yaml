# The constrained flow (not the continuous one) in its practical form.
model:
  units: 2          # tanh units in each coordinate's map
  blocks: 1
  dropout: 0.0
base:
  name: stack
  step:
    name: autoregressive
    flip: false
    map:
      name: constrained-units
      units: ${model.units}
    conditioner:
      name: masked-mlp
      width: ${model.width}
      blocks: ${model.blocks}
      dropout: ${model.dropout}
optim:
  muon_lr: 4.0e-2
cases:
  - when: {max_columns: 16}
    model: {units: 4}
  - when: {max_columns: 2}
    model: {width: 64, units: 12}
  - when: {max_columns: 2, discrete: false}
    optim: {effort: 16}
  - when: {max_columns: 1}
    model: {width: 8}
