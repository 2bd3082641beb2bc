"""The exact search for groups of series that track each other."""
