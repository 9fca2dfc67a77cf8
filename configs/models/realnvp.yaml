# RealNVP (Dinh, Sohl-Dickstein and Bengio 2017): affine couplings, for tables and for images.
model:
  depth: 6
  hidden_layers: 2
  map: {name: affine, limit: 3.0}
base:
  name: stack
  step:
    name: coupling
    flip: false
    map: ${model.map}
    conditioner:
      name: mlp
      width: ${model.width}
      hidden_layers: ${model.hidden_layers}
      activation: silu
optim:
  muon_lr: 2.0e-2
  bfloat16: auto
cases:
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
