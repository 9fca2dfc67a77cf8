# The constrained flow (not the continuous one) as Shah, Deshpande and Goyal (2022) published it.
model:
  depth: 1
  width: 100
  prior: normal
  positivity: projection   # or squaring
  init: large              # variance 1 and tau = 1/sqrt(width); small: variance 1/width and tau = 1
  hidden_layers: 1
  outer_std: 0.005
  train_outer: true
  layers:
    - repeat: ${model.depth}
      layers:
        - name: autoregressive
          flip: false
          map:
            name: constrained-net
            width: ${model.width}
            positivity: ${model.positivity}
            init: ${model.init}
            hidden_layers: ${model.hidden_layers}
            outer_std: ${model.outer_std}
            train_outer: ${model.train_outer}
          conditioner:
            name: masked-linear
            init: ${model.init}
data:
  batch_size: 32
optim:
  name: sgd
  lr: 5.0e-4
  schedule: constant
trainer:
  max_epochs: 200
