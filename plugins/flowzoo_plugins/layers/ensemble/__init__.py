"""The ensemble layer: several any-order networks whose distributions are averaged."""
