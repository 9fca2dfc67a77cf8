"""`FlowModule` and what it needs: DataModules, objectives and optimizers."""
