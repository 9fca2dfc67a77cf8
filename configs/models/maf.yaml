# The masked autoregressive flow (Papamakarios, Pavlakou and Murray 2017), with affine maps.
model:
  depth: 3
  width: 128
  hidden_layers: 2
  activation: silu
  prior: normal
  scaling: robust
  layers:
    - asinh
    - cholesky
    - repeat: ${model.depth}
      layers:
        - name: autoregressive
          flip: false
          map: affine
          conditioner:
            name: masked-mlp
            width: ${model.width}
            hidden_layers: ${model.hidden_layers}
            blocks: 0
            activation: ${model.activation}
            skip: false
    # The other priors have heavy tails of their own.
    - repeat: ${flowzoo.count:[${model.prior}], normal}
      layers: [soft-tails]
optim:
  name: muon
  lr: 1.0e-2
  muon_lr: 3.0e-2
  weight_decay: auto
  effort: 8
  average: 0.1
  patience: 0.3
  compile: auto
  bfloat16: auto
cases:
  - when: {discrete: true}
    optim: {effort: 20}
