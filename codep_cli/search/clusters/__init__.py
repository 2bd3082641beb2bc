"""The `clusters` strategy: bounds on combinations of clusters settle many groups at once."""
