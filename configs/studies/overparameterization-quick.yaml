# The main picture of the overparameterization study, at the paper's learning rates, in minutes.
source: mog1d
seeds: [0, 1, 2]
set:
  trainer.max_epochs: 12
  data.dataset.held_out: 2000
  metrics: [weight_distance, pseudo_gap, linear_gap]
grid:
  family:
    UNF: {model: unf-paper}
    CNF large trained: {model: cnf-paper, model.init: large}
    CNF small trained: {model: cnf-paper, model.init: small}
  model.width: [100, 400, 1600, 6400]
figures:
  curves: {y: [kl, pseudo_gap, linear_gap], x: epoch, columns: family, log: [kl]}
