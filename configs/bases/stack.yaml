# What the stacked models of tables share: bend and whiten the columns, then repeat one step.
model:
  depth: 3
  width: 128
  prior: normal
  scaling: robust
  box: false   # start with a layer that knows the bounds and the periods
  box_components: 4
  box_blocks: 1
  layers:
    - if: ${model.box}
      then:
        repeat: 1
        layers:
          - name: box
            width: ${model.width}
            components: ${model.box_components}
            blocks: ${model.box_blocks}
          - asinh
      else: asinh
    - cholesky
    - repeat: ${model.depth}
      layers:
        - slot: step
    # The other priors have heavy tails of their own.
    - if: ${model.prior}
      is: normal
      then: soft-tails
optim:
  name: muon
  lr: 1.0e-2
  muon_lr: 3.0e-2
  weight_decay: auto
  effort: 8
  average: 0.1
  patience: 0.3
cases:
  - when: {discrete: true}
    optim: {effort: 20}
