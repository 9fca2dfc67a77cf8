# UMNN-MAF (Wehenkel and Louppe 2019): a deep integrand on a masked embedding.
model:
  hidden_layers: 2
  activation: silu
  embedding: 8
  integrand_width: 32
  pieces: 4          # of the integrand, on each side of zero
  quadrature: exact
  nodes: 50
base:
  name: stack
  step:
    name: autoregressive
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
cases:
  - when: {max_columns: 2}
    model: {pieces: 12}
