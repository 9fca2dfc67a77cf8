"""The arithmetic that the bundled components share. Nothing here is registered."""
