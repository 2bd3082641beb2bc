"""Distances between assets from their features: select, fill, scale, collapse, measure."""
