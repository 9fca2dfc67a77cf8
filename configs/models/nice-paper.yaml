# NICE as Dinh, Krueger and Bengio (2014) published it, with their sizes for MNIST.
model:
  depth: 4
  width: 1000
  hidden_layers: 5
  prior: logistic
  whitening: []     # [zca], or [cholesky, triangular] for the learned kind
  layers:
    - repeat: 1
      layers: ${model.whitening}
    - repeat: ${model.depth}
      layers:
        - name: coupling
          flip: false
          map: shift
          conditioner:
            name: mlp
            width: ${model.width}
            hidden_layers: ${model.hidden_layers}
    - scale
data:
  batch_size: 200
optim:
  name: adam
  lr: 1.0e-3
  schedule: constant
  bfloat16: auto
trainer:
  max_epochs: 1500
