"""The lines that a sum or a mean has taken, so that none counts twice if it is fed again."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Bools, Floats
from codep_cli.streaming.arrivals import Arrivals

_MOST_LINES = 250_000
_PART_LINES = 20  # take as much memory as two small arrays
_ODD = np.uint64(0x9E3779B97F4A7C15)

Prints = NDArray[np.uint64]


class Ledger:
    """Fingerprints of the latest lines. A line as old as a forgotten one counts as taken."""

    def __init__(self, times: Floats, prints: Prints, forgotten: float) -> None:
        self._parts, self._forgotten = [(times, prints)], forgotten
        self._unclaimed: Counter[int] = Counter()
        self._taken_until, self._n_added = -math.inf, 0

    @classmethod
    def empty(cls) -> "Ledger":
        return cls(np.empty(0), np.empty(0, np.uint64), -math.inf)

    def add(self, lines: Arrivals) -> None:
        self._parts.append((lines.times.copy(), _prints(lines)))
        self._n_added += len(lines.times) + _PART_LINES
        if self._n_added > _MOST_LINES:
            self.held()

    def held(self) -> tuple[Floats, Prints, float]:
        """What a new ledger needs to go on from here."""
        times, prints = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        self._forgotten = float(times[:-_MOST_LINES].max(initial=self._forgotten))
        self._parts, self._n_added = [(times[-_MOST_LINES:], prints[-_MOST_LINES:])], 0
        return *self._parts[0], self._forgotten

    def reopen(self) -> None:
        """From now on, each line that was added so far can be claimed once."""
        _, prints, self._taken_until = self.held()
        self._unclaimed = Counter(prints.tolist())

    def claim(self, lines: Arrivals) -> Bools:
        """Which of these lines are repeats."""
        repeats = lines.times <= self._taken_until
        for at, fingerprint in enumerate(_prints(lines).tolist()):
            if self._unclaimed[fingerprint]:
                self._unclaimed[fingerprint] -= 1
                repeats[at] = True
        return repeats


def _prints(lines: Arrivals) -> Prints:
    """The same in any order of a row's columns. Stored states hold these, so they must stay."""
    owners = _mixed(_mixed(lines.times.view(np.uint64)[:, None]) + lines.series.astype(np.uint64))
    cells = _mixed(owners ^ lines.values.view(np.uint64))
    return cells.sum(axis=1, where=~np.isnan(lines.values))


def _mixed(words: Prints) -> Prints:
    words = (words ^ words >> 32) * _ODD
    return (words ^ words >> 29) * _ODD
