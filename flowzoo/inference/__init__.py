"""Fitting a flow to an unnormalized log-density."""
