"""A first layer that knows the bounds and the periods of its coordinates."""
