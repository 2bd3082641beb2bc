"""Work on series as arrays: gaps, transforms, ranks and correlations."""
