"""Where results gather. Either collector takes batches from any thread, and yields them sorted."""

import math
import threading
from collections.abc import Iterator

import numpy as np

from codep_cli.scheduling.sorted_runs import SortedRuns, joined
from codep_cli.search.records import Records, best_first, rounded
from codep_cli.search.tolerances import SCORE_SCALE


class BestCollector:
    """The best k. A group may be offered more than once."""

    def __init__(self, empty: Records, k: int) -> None:
        self._k, self._best, self._lock = k, empty, threading.Lock()
        self._waiting: list[Records] = []
        self._n_waiting = 0
        self._last = (-math.inf, 0)  # the score and size of the k-th result

    def add(self, records: Records) -> None:
        with self._lock:
            self._waiting.append(records)
            self._n_waiting += len(records)
            if self._n_waiting > len(self._best) // 8:
                self._merge()

    def bar(self, size: int) -> float:
        """The least rounded score with which a group of this size can still get in."""
        score, last_size = self._last
        return (score + (size > last_size)) / SCORE_SCALE

    def settle(self) -> None:
        """Bring the bar up to date: between merges it can lag a little."""
        with self._lock:
            self._merge()

    def best(self) -> Records:
        self.settle()
        return self._best

    def __len__(self) -> int:
        return len(self.best())

    def batches(self, size: int) -> Iterator[Records]:
        best = self.best()
        return (best[start : start + size] for start in range(0, max(len(best), 1), size))

    def _merge(self) -> None:
        if not self._waiting:
            return
        records = joined([self._best, *self._waiting])
        records = records.take(best_first(records))
        members = records["members"]
        new = np.r_[True, (members[1:] != members[:-1]).any(axis=1)][: len(records)]
        self._best = records.take(np.flatnonzero(new)[: self._k])
        self._waiting, self._n_waiting = [], 0
        if len(self._best) == self._k:
            last = self._best[-1]
            self._last = float(rounded(last["score"])), int((last["members"] >= 0).sum())


class FullCollector(SortedRuns):
    """Every result, each offered once."""

    def __init__(self, empty: Records, room: float) -> None:
        super().__init__(empty, best_first, room)

    def bar(self, size: int) -> float:
        return -math.inf
