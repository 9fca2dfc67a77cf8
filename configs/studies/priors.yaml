# The UNF under the exponential prior and under the normal.
source: mog1d
seeds: [0, 1, 2]
set:
  model: unf-paper
  trainer.max_epochs: 15
grid:
  data:
    mog1d: {data.dataset: {name: mog1d, held_out: 2000}}
    beta1d: {data.dataset: {name: beta1d, held_out: 2000}}
    grid: {data.dataset: {name: grid, held_out: 2000}}
  rate:
    paper's rate: {optim.lr: 5.0e-3}
    10 × paper's: {optim.lr: 5.0e-2}
  model.prior: [exponential, normal]
figures:
  curves: {y: [kl], x: epoch, rows: rate, columns: data, log: [kl]}
