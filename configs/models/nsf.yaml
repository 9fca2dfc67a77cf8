# The autoregressive neural spline flow (Durkan et al. 2019).
model:
  hidden_layers: 2
  activation: silu
  bins: 8
base:
  name: stack
  step:
    name: autoregressive
    flip: false
    map:
      name: spline
      bins: ${model.bins}
    conditioner:
      name: masked-mlp
      width: ${model.width}
      hidden_layers: ${model.hidden_layers}
      blocks: 0
      activation: ${model.activation}
      skip: false
optim:
  compile: auto
  bfloat16: auto
