"""Working out what each column is, and what holds between columns."""
