# UMNN-MAF (Wehenkel and Louppe 2019): a deep integrand on a masked embedding.
model:
  depth: 3
  width: 128
  hidden_layers: 2
  activation: silu
  prior: normal
  embedding: 8
  integrand_width: 32
  pieces: 4          # of the integrand, on each side of zero
  quadrature: exact
  nodes: 50
  scaling: robust
  layers:
    - asinh
    - cholesky
    - repeat: ${model.depth}
      layers:
        - name: autoregressive
          flip: false
          map:
            name: integrated-mlp
            embedding: ${model.embedding}
            width: ${model.integrand_width}
            hidden_layers: ${model.hidden_layers}
            pieces: ${model.pieces}
            quadrature: ${model.quadrature}
            nodes: ${model.nodes}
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
cases:
  - when: {max_columns: 2}
    model: {pieces: 12}
  - when: {discrete: true}
    optim: {effort: 20}
