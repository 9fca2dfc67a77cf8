# NICE (additive couplings and a diagonal scaling) in its practical form; the default for images.
model:
  depth: 6
  width: 128
  hidden_layers: 2
  dropout: 0.0
  prior: logistic
  scaling: robust
  whitening: [asinh, cholesky]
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
            activation: silu
            dropout: ${model.dropout}
    - name: scale
      rate: 10
      fit: true
optim:
  name: muon
  lr: 3.0e-3
  muon_lr: 1.0e-2
