# Keeping a CNF's weights positive: projection against squaring.
source: mog1d
seeds: [0, 1, 2]
set:
  model: cnf-paper
  trainer.max_epochs: 50
grid:
  data:
    mog1d: {data.dataset: {name: mog1d, held_out: 2000}}
    grid: {data.dataset: {name: grid, held_out: 2000}}
    mog5d: {data.dataset: {name: mog5d, held_out: 2000}}
  model.init: [large, small]
  model.positivity: [projection, squaring]
figures:
  curves: {y: [kl], x: epoch, rows: model.init, columns: data, log: [kl]}
