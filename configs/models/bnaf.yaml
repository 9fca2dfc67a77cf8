# The block neural autoregressive flow (De Cao, Aziz and Titov 2019): a deep constrained flow.
model:
  width: 128         # shared out among the coordinates
  hidden_layers: 2
base:
  name: stack
  step:
    name: autoregressive
    flip: false
    map:
      name: block-net
      width: ${model.width}
      hidden_layers: ${model.hidden_layers}
    conditioner: block-linear
optim:
  lr: 1.0e-1
