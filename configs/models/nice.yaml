# NICE (additive couplings and a diagonal scaling) in its practical form; the default for images.
model:
  depth: 8
  width: 128
  hidden_layers: 2
  activation: elu
  prior: {name: student-t, df: 10, learn: true}   # additive couplings cannot change the tails
  conditioner: mlp     # or conv, for images
  mask: odd-even       # or checkerboard, for images
  whitening: [asinh, cholesky]
  scale_rate: 1        # how much faster than the rest the scaling learns
  scaling: robust
  layers:
    - repeat: 1
      layers: ${model.whitening}
    - repeat: ${model.depth}
      layers:
        - name: coupling
          flip: false
          mask: ${model.mask}
          map: shift
          conditioner:
            name: ${model.conditioner}
            width: ${model.width}
            hidden_layers: ${model.hidden_layers}
            activation: ${model.activation}
    - name: scale
      rate: ${model.scale_rate}
optim:
  name: muon
  lr: 1.0e-2
  muon_lr: 2.0e-2
  weight_decay: auto
  effort: 8
  average: 0.1
  patience: 0.3
cases:
  - when: {max_rows: 10000}
    optim: {muon_lr: 4.0e-2}
  - when: {discrete: true}
    optim: {effort: 20}
  - when: {images: true}
    model: {width: 256, activation: relu, prior: logistic, whitening: [standardize], scale_rate: 5}
    data: {batch_size: 128}
    optim:
      name: adam
      lr: 2.0e-3
      weight_decay: 0.3
      warmup: 0.02
      effort: 20
      average: 0
      patience: null
      bfloat16: auto
