# The unconstrained flow in its practical form, and the default for tables.
model:
  quadrature: exact
  nodes: 50
  pieces: 2         # of the integrand, on each side of zero
  blocks: 1
  dropout: 0.0
base:
  name: stack
  step:
    name: autoregressive
    flip: false
    map:
      name: integrated-knots
      pieces: ${model.pieces}
      quadrature: ${model.quadrature}
      nodes: ${model.nodes}
    conditioner:
      name: masked-mlp
      width: ${model.width}
      blocks: ${model.blocks}
      dropout: ${model.dropout}
optim:
  muon_lr: 2.5e-2
  warmup: 0.03
  compile: auto
cases:
  - when: {max_rows: 10000}
    optim: {muon_lr: 4.0e-2, warmup: 0.1}
  - when: {max_columns: 16}
    model: {pieces: 4}
  - when: {max_columns: 2}
    model: {width: 64, pieces: 16}
  - when: {max_columns: 2, discrete: false}
    optim: {effort: 12}
  - when: {max_columns: 1}
    model: {width: 8}
  # A few columns given others, as in a posterior.
  - when: {given: true, max_modelled: 16, discrete: false}
    model: {pieces: 4}
    optim: {effort: 14}
  - when: {given: true, max_modelled: 16, discrete: false, max_rows: 30000}
    model: {width: 64}
  - when: {given: true, max_modelled: 16, min_boxed: 0.01}
    model: {box: true}
  - when: {given: true, max_modelled: 16, min_boxed: 1}
    model: {depth: 2}
  # Later layers would squeeze against a bound what the box layer cuts off there.
  - when: {given: true, max_modelled: 2, min_boxed: 1}
    model: {depth: 1, pieces: 8, box_components: 8, box_blocks: 2}
    optim: {effort: 28}
  # Where least squares explain most, the box layer's first guess leaves little to do.
  - when: {given: true, max_modelled: 2, min_boxed: 1, min_linear: 0.9, max_rows: 30000}
    model: {box_components: 4, box_blocks: 1}
    optim: {effort: 14}
  # A series' summary leaves the noise out, so small networks and many steps suit it.
  - when: {given: true, pattern: series}
    optim: {effort: 36, weight_decay: 0.15}
  - when: {given: true, pattern: series, max_modelled: 16, min_boxed: 1, max_rows: 30000}
    model: {depth: 1}
  - when: {given: true, pattern: series, max_modelled: 16, max_rows: 16000}
    model: {width: 32}
    data: {batch_size: 256}
  - when: {given: true, pattern: series, max_rows: 4000}
    data: {batch_size: auto}
    optim: {weight_decay: 0.3}
