"""Results out, to files that are either whole or untouched."""
