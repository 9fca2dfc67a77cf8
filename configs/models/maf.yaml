# The masked autoregressive flow (Papamakarios, Pavlakou and Murray 2017), with affine maps.
model:
  hidden_layers: 2
  activation: silu
base:
  name: stack
  step:
    name: autoregressive
    flip: false
    map: affine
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
