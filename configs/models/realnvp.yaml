# RealNVP (Dinh, Sohl-Dickstein and Bengio 2017): affine couplings, for tables and for images.
model:
  depth: 6
  width: 128
  hidden_layers: 2
  prior: normal
  map: {name: affine, limit: 3.0}
  scaling: robust
  layers:
    - asinh
    - cholesky
    - repeat: ${model.depth}
      layers:
        - name: coupling
          flip: false
          map: ${model.map}
          conditioner:
            name: mlp
            width: ${model.width}
            hidden_layers: ${model.hidden_layers}
            activation: silu
    # The other priors have heavy tails of their own.
    - repeat: ${flowzoo.count:[${model.prior}], normal}
      layers: [soft-tails]
optim:
  name: muon
  lr: 1.0e-2
  muon_lr: 2.0e-2
  weight_decay: auto
  effort: 8
  average: 0.1
  patience: 0.3
  bfloat16: auto
cases:
  - when: {discrete: true}
    optim: {effort: 20}
  - when: {images: true}
    model:
      depth: 4           # couplings before each squeeze, and again after it
      levels: 2
      width: 32
      blocks: 1
      margin: 1.0e-6     # of the logit
      conditioner:
        name: conv-residual
        width: ${model.width}
        blocks: ${model.blocks}
      layers:
        - name: logit
          margin: ${model.margin}
        - name: multi-scale
          levels: ${model.levels}
          layers:
            - repeat: ${model.depth}
              layers:
                - actnorm
                - name: coupling
                  flip: false
                  mask: checkerboard
                  map: ${model.map}
                  conditioner: ${model.conditioner}
            - squeeze
            - repeat: ${model.depth}
              layers:
                - actnorm
                - name: coupling
                  flip: false
                  mask: auto
                  map: ${model.map}
                  conditioner: ${model.conditioner}
        - scale
    data: {batch_size: 32}
    optim:
      weight_decay: 0.01
      warmup: 0.03
      effort: 12
      average: 0
      patience: null
    trainer:
      limit_val_batches: 2   # about 2M pixels choose the weights; the final figure takes all
