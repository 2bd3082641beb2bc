"""Search outward from known results, by swapping one member at a time.

Good groups mostly differ from other good groups in a single member, so this finds most of them
for a tiny part of the full search's cost. It raises a top-k threshold early, and puts the bulk of
progressive results first.
"""

from collections.abc import Iterator

import numpy as np

from codep_cli.arrays import Bools, Ints, Ints32
from codep_cli.search.anchors.scanning import Order
from codep_cli.search.anchors.walk import AnchorWalk
from codep_cli.search.screen import Screen
from codep_cli.search.seeds import neighbourhoods
from codep_cli.search.shapes import Shape
from codep_cli.search.walks import Cut, Tally, descend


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
        keys, first = np.unique(rows @ self._places, return_index=True)
        places = np.searchsorted(self._keys, keys)
        new = self._keys[places] != keys
        self._keys = np.insert(self._keys, places[new], keys[new])
        return first[new]


class Scout:
    def __init__(self, screen: Screen, shape: Shape, targeted: bool, tally: Tally) -> None:
        self._screen, self._shape, self._targeted, self._tally = screen, shape, targeted, tally
        self._scanned: dict[Shape, Seen] = {}

    def around(self, groups: Ints32, cut: Cut) -> Iterator[Ints32]:
        """Candidates one swap from these groups, less those that an earlier call came to."""
        measure = self._screen.measure
        for turned, prefixes in neighbourhoods(groups, self._shape, self._targeted).items():
            grower = measure.grower(turned, cut(), n_roots=0)
            if grower is None:
                return
            scanned = self._scanned.setdefault(turned, Seen(measure.n_series, turned.size - 1))
            prefixes = prefixes[scanned.add(prefixes)]
            walk = AnchorWalk(grower, self._screen, turned, prefixes[:0, 0], Order.ANY)
            for found in descend(walk, prefixes, cut(), cut, self._tally):
                yield found if turned == self._shape else np.roll(found, self._shape.left, axis=1)
