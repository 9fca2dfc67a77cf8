"""Figures, diagnostics and pictures of a flow."""
