"""Lists of pairs: all of them, the closest, each item's nearest, or those that pass a test."""
