# The unconstrained flow as Shah, Deshpande and Goyal (2022) published it.
model:
  depth: 1
  width: 6400
  prior: exponential
  quadrature: rectangle
  nodes: 50
  hidden_layers: 1
  norm_input: false
  outer_std: 0.25
  train_outer: false
  layers:
    - unit-ball
    - repeat: ${model.depth}
      layers:
        - name: autoregressive
          flip: false
          map:
            name: integrated-net
            width: ${model.width}
            quadrature: ${model.quadrature}
            nodes: ${model.nodes}
            hidden_layers: ${model.hidden_layers}
            norm_input: ${model.norm_input}
            outer_std: ${model.outer_std}
            train_outer: ${model.train_outer}
            # Only a single layer under the exponential prior maps [-1, inf) onto [0, inf).
            offset:
              if: ["${model.prior}", "${model.depth}"]
              is: [exponential, 1]
              then: false
              else: true
          conditioner:
            name: masked-linear
            init: small
            radius: 1.0
            norm: ${model.norm_input}
data:
  batch_size: 32
optim:
  name: sgd
  lr: 5.0e-3
  schedule: constant
trainer:
  max_epochs: 100
