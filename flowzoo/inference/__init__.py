"""The evidence of an unnormalized log-density, samples of it, and a flow that fits them.

The sampler works on the CPU in float64, on *opened* points u, which have no bounds.
"""
