# Glow (Kingma and Dhariwal 2018): ActNorm, 1 x 1 convolutions and affine couplings, for images.
model:
  depth: 12          # steps in each level
  levels: 2
  width: 32
  blocks: 1
  prior: normal
  map: {name: affine, limit: 3.0}
  margin: 1.0e-6     # of the logit
  layers:
    - name: logit
      margin: ${model.margin}
    - name: multi-scale
      levels: ${model.levels}
      layers:
        - squeeze
        - repeat: ${model.depth}
          layers:
            - actnorm
            - conv-1x1
            - name: coupling
              flip: false
              mask: auto
              map: ${model.map}
              conditioner:
                name: conv-residual
                width: ${model.width}
                blocks: ${model.blocks}
    - scale
data:
  batch_size: 32
optim:
  name: muon
  lr: 1.0e-2
  muon_lr: 2.0e-2
  weight_decay: 0.01
  warmup: 0.03
  effort: 12
  bfloat16: auto
trainer:
  limit_val_batches: 2   # about 2M pixels choose the weights; the final figure takes all
