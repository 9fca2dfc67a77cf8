# The example plugin's parts, together with some of flowzoo's own.
model:
  depth: 2
  width: 32
  prior: laplace
  layers:
    - cholesky
    - repeat: ${model.depth}
      layers:
        - name: autoregressive
          flip: false
          map: wave
          conditioner: {name: masked-mlp, width: "${model.width}"}
    - name: autoregressive
      map: {name: integrated-knots, quadrature: midpoint, nodes: 16}
      conditioner: {name: masked-mlp, width: "${model.width}"}
    - leaky-scale
optim:
  lr: 1.0e-2
  effort: 10
