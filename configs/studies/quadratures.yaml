# How many nodes does each rule need? The trained UNFs are all judged by the exact integral.
source: mog1d
seeds: [0, 1, 2]
set:
  model: unf-paper
  optim.lr: 5.0e-2   # at the paper's rate, 15 epochs learn only a bell, which any rule integrates
  trainer.max_epochs: 15
  data.dataset.held_out: 2000
grid:
  - model.quadrature: [rectangle, clenshaw-curtis, gauss-legendre]
    model.nodes: [10, 25, 50, 100]
  - model.quadrature: [exact]
    model.nodes: [100]   # unused; it places the point in the figure
figures:
  nodes:
    y: [test_kl, final_kl, fit_seconds]
    x: model.nodes
    log: [model.nodes, test_kl, final_kl]
  curves: {y: [kl], x: epoch, columns: model.quadrature, log: [kl]}
