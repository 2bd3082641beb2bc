"""From any score for pairs to what users get: a square, a list, the best pairs, a tree."""
