"""Runs blocks of work within the threads and memory that a job may use."""
