# The block neural autoregressive flow (De Cao, Aziz and Titov 2019): a deep constrained flow.
model:
  depth: 3
  width: 128         # shared out among the coordinates
  hidden_layers: 2
  prior: normal
  scaling: robust
  layers:
    - asinh
    - cholesky
    - repeat: ${model.depth}
      layers:
        - name: autoregressive
          flip: false
          map:
            name: block-net
            width: ${model.width}
            hidden_layers: ${model.hidden_layers}
          conditioner: block-linear
    # The other priors have heavy tails of their own.
    - repeat: ${flowzoo.count:[${model.prior}], normal}
      layers: [soft-tails]
optim:
  name: muon
  lr: 1.0e-1
  muon_lr: 3.0e-2
  weight_decay: auto
  effort: 8
  average: 0.1
  patience: 0.3
cases:
  - when: {discrete: true}
    optim: {effort: 20}
