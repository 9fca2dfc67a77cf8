# Does width help? Both published families at four widths and three learning rates.
source: mog1d
seeds: [0, 1, 2]
set:
  trainer.max_epochs: 30
  data.dataset.held_out: 2000
  metrics: [weight_distance, pseudo_gap, linear_gap]
grid:
  # The rate proportional to 1/m equals the paper's at the paper's width.
  - family:
      UNF: {model: unf-paper}
    rate:
      paper's rate: {optim.lr: 5.0e-3}
      10 × paper's: {optim.lr: 5.0e-2}
      ∝ 1/m: {optim.lr: "${flowzoo.divide:32, ${model.width}}"}
    model.width: [100, 400, 1600, 6400]
  - family:
      CNF large trained: {model: cnf-paper, model.init: large, model.train_outer: true}
      CNF large frozen: {model: cnf-paper, model.init: large, model.train_outer: false}
      CNF small trained: {model: cnf-paper, model.init: small, model.train_outer: true}
      CNF small frozen: {model: cnf-paper, model.init: small, model.train_outer: false}
    rate:
      paper's rate: {optim.lr: 5.0e-4}
      10 × paper's: {optim.lr: 5.0e-3}
      ∝ 1/m: {optim.lr: "${flowzoo.divide:0.05, ${model.width}}"}
    model.width: [100, 400, 1600, 6400]
figures:
  curves: {y: [kl], x: epoch, rows: family, columns: rate, log: [kl]}
  widths:
    y: [final_kl, final_weight_distance_relative, final_pseudo_gap, final_linear_gap]
    x: model.width
    columns: family
    log: [model.width, final_kl, final_weight_distance_relative, final_pseudo_gap, final_linear_gap]
