"""Remembering groups without a Python object for each."""

import numpy as np

from codep_cli.arrays import Bools, Ints, Ints32


class Seen:
    """A set of rows of members, each packed into one integer."""

    def __init__(self, n_series: int, width: int) -> None:
        self._places = n_series ** np.arange(width)[::-1]
        self._keys: Ints = np.array([np.iinfo(np.int64).max])

    @staticmethod
    def can_hold(n_series: int, width: int) -> bool:
        return n_series**width < 2**63

    def __len__(self) -> int:
        return len(self._keys) - 1

    def lacks(self, rows: Ints32) -> Bools:
        keys = rows @ self._places
        return self._keys[np.searchsorted(self._keys, keys)] != keys

    def add(self, rows: Ints32) -> Ints:
        """Add the rows, and return where the new ones are, each once."""
        keys = rows @ self._places
        order = np.argsort(keys)  # `unique` would sort stably, at several times the cost
        first = order[np.diff(keys[order], prepend=-1) > 0]
        keys = keys[first]
        places = np.searchsorted(self._keys, keys)
        new = self._keys[places] != keys
        self._keys = np.insert(self._keys, places[new], keys[new])
        return first[new]
