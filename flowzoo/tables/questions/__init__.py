"""What a table's model says of some columns given others: predictions, fillings and marginals."""
