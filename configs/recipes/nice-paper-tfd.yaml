# The NICE paper's setting for the Toronto Face Database, which is not public: set data.path=FILE.
model:
  name: nice-paper
  whitening: [cholesky, triangular]
  width: 5000
  hidden_layers: 4
  prior: normal
