"""Reading and writing tables and images."""
