"""Keeps the results of a search exact on a sliding window."""
