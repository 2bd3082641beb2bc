"""`check`: whether relations that are already known still hold."""
