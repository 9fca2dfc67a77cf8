"""Measurements of a trained flow, the verdicts on them, and the page."""
