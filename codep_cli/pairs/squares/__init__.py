"""What needs all pairs at once: the square, its eigenvalues, its tree and its picture."""
