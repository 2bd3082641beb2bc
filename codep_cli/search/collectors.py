"""Where results gather. Either collector takes batches from any thread, and yields them sorted."""

import math
import threading
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np

from codep_cli.scheduling.scratch import holding, scratch_file
from codep_cli.search.records import Records, best_first, joined, rounded
from codep_cli.search.tolerances import SCORE_SCALE


def sorting_bytes(records: Records) -> int:
    """The memory that it takes to hold and sort such a record: its copies, keys and places."""
    return 3 * records.itemsize + 56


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


class FullCollector:
    """Every result, each offered once. Past `room` bytes they go to disk in sorted runs."""

    def __init__(self, empty: Records, room: float) -> None:
        self._empty, self._lock = empty, threading.Lock()
        self._capacity = max(1, int(room // sorting_bytes(empty)))
        self._waiting = [empty]
        self._count = 0
        self._file: IO[bytes] | None = None
        self._run_ends = [0]

    def add(self, records: Records) -> None:
        with self._lock:
            self._waiting.append(records)
            self._count += len(records)
            if self._count - self._run_ends[-1] >= self._capacity:
                self._spill()

    def bar(self, size: int) -> float:
        return -math.inf

    def __len__(self) -> int:
        return self._count

    def batches(self, size: int) -> Iterator[Records]:
        """At least one batch, so that even no results have their columns."""
        if self._file is None:
            self._waiting = [joined(self._waiting)]
            records, order = self._waiting[0], best_first(self._waiting[0])
            for start in range(0, max(len(order), 1), size):
                yield records.take(order[start : start + size])
            return
        self._spill()
        for merged in self._merged_runs(self._file):
            yield from (merged[start : start + size] for start in range(0, len(merged), size))

    def _spill(self) -> None:
        records = joined(self._waiting)
        self._waiting = [self._empty]
        with holding("the results"):
            if self._file is None:
                self._file = scratch_file()
                weakref.finalize(self, self._file.close)
            self._file.seek(0, 2)
            self._file.write(records.take(best_first(records)).view(np.uint8).data)
            self._file.flush()
        self._run_ends.append(self._count)

    def _merged_runs(self, file: IO[bytes]) -> Iterator[Records]:
        """Sort a stretch of each run. All before the first unfinished stretch's end is final."""
        starts, ends = np.array(self._run_ends[:-1]), np.array(self._run_ends[1:])
        stretch = max(1, self._capacity // (2 * len(starts)))
        while (starts < ends).any():
            counts = np.minimum(ends - starts, stretch)
            records = np.empty(counts.sum(), self._empty.dtype)
            stops = counts.cumsum()
            for start, count, stop in zip(starts, counts, stops, strict=True):
                file.seek(int(start) * records.itemsize)
                file.readinto(records[stop - count : stop].view(np.uint8))  # type: ignore[attr-defined]
            order = best_first(records)
            is_limit = np.zeros(len(records), bool)
            is_limit[stops[starts + counts < ends] - 1] = True
            if is_limit.any():
                order = order[: is_limit[order].argmax() + 1]
            starts += np.bincount(np.searchsorted(stops, order, "right"), minlength=len(starts))
            yield records.take(order)
