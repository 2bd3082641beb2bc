"""The Python API: each job, from its inputs to its result. The commands call these."""
