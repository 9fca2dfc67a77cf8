"""Training on Lightning, and the run folder."""
