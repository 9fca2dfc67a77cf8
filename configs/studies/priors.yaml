# The UNF under the exponential prior and under the normal.
source: mog1d
seeds: [0, 1, 2]
set:
  model: unf-paper
  model.width: 1600
  trainer.max_epochs: 30
grid:
  data:
    mog1d: {data.dataset: {name: mog1d, held_out: 2000}}
    beta1d: {data.dataset: {name: beta1d, held_out: 2000}}
    grid: {data.dataset: {name: grid, held_out: 2000}}
    mog5d: {data.dataset: {name: mog5d, held_out: 2000}}
  model.prior: [exponential, normal]
figures:
  curves: {y: [kl], x: epoch, columns: data, log: [kl]}
