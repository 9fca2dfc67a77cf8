"""What tables and images have in common as data."""
