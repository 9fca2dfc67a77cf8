"""The contracts, the structures built on them, `Flow` and its file."""
