# The constrained flow (not the continuous one) in its practical form.
model:
  depth: 3
  width: 128
  prior: normal
  units: 4          # tanh units in each coordinate's map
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
optim:
  name: muon
  lr: 3.0e-3
  muon_lr: 1.0e-2
