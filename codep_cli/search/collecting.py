"""Gathers a search's results from any thread, and minds its limits on time and count."""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints32
from codep_cli.errors import UsageError
from codep_cli.jit import working_seconds
from codep_cli.runtime.blocks import Progress, ignore_progress, ignore_step
from codep_cli.runtime.spilling import SortedRuns, joined, sorting_bytes
from codep_cli.runtime.workers import Backend
from codep_cli.search.anchor_walk import AnchorWalk
from codep_cli.search.anchors.tiles import TileWalk
from codep_cli.search.problem import Problem
from codep_cli.search.query import Shape
from codep_cli.search.records import (
    GroupSet,
    Records,
    best_first,
    each_once,
    record_type,
    records_of,
    rounded,
)
from codep_cli.search.tolerances import SCORE_SCALE, SCORE_SLACK
from codep_cli.search.walks import CutFunction, Tally, Walk

_ESTIMATE_AT = 250_000  # results, by when an estimate costs little beside the work already done
_LAST_SCANS = 96  # in one step for a left side that lacks results
_CLEARLY_OVER = 1.5  # an estimate this far past the limit is not just bad luck


class SortedRecords:
    """Results that are in order, and all in memory."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def batches(self, size: int) -> Iterator[Records]:
        """At least one, so that even no results have their columns."""
        return (self._records[at : at + size] for at in range(0, max(len(self), 1), size))


class BestCollector:
    """Keeps the best k results. A group may be offered more than once."""

    def __init__(self, empty: Records, k: int) -> None:
        self._k, self._best, self._lock = k, empty, threading.Lock()
        self._waiting: list[Records] = []
        self._n_waiting = 0
        self._last = (-math.inf, 0)  # the score and size of the k-th result
        self.last_left = math.inf  # its first member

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

    def is_full_at(self, merit: float, size: int) -> bool:
        """Whether the k-th result has this very merit and size."""
        return self._last == (float(rounded(merit)), size)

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
        return SortedRecords(self.best()).batches(size)

    def _merge(self) -> None:
        if not self._waiting:
            return
        self._best = self._thinned(each_once(joined([self._best, *self._waiting])))[: self._k]
        self._waiting, self._n_waiting = [], 0
        if len(self._best) == self._k:
            last = self._best[-1]
            self.last_left = int(last["members"][0])
            self._last = float(rounded(last["score"])), int((last["members"] >= 0).sum())

    def _thinned(self, ranked: Records) -> Records:
        return ranked


class PerTargetCollector(BestCollector):
    """Keeps the best few results of each left side, and of those the best k."""

    def __init__(self, empty: Records, k: int, problem: Problem) -> None:
        super().__init__(empty, k)
        self._each, self._roots = problem.query.per_target or 0, problem.roots
        # By member: the rounded score and the size of the last result, once it has its fill.
        self.lasts = np.full((2, problem.measure.n_series), -np.inf)
        self._lowest = -math.inf

    def bar(self, size: int) -> float:
        return max(super().bar(size), self._lowest / SCORE_SCALE)

    def bars_of(self, roots: Any, size: int) -> Any:
        scores, sizes = self.lasts[:, roots]
        return (scores + (size > sizes)) / SCORE_SCALE

    def _thinned(self, ranked: Records) -> Records:
        lefts = ranked["members"][:, 0]
        order = np.argsort(lefts, kind="stable")
        places = np.empty(len(ranked), np.int64)
        places[order] = np.arange(len(ranked)) - lefts[order].searchsorted(lefts[order])
        last, lasts = ranked[places == self._each - 1], self.lasts.copy()  # threads are reading it
        lasts[:, last["members"][:, 0]] = rounded(last["score"]), (last["members"] >= 0).sum(axis=1)
        self.lasts, self._lowest = lasts, float(lasts[0, self._roots].min())
        return ranked[places < self._each]


class FullCollector(SortedRuns):
    """Keeps every result. Each must be offered once."""

    def __init__(self, empty: Records, room: float) -> None:
        super().__init__(empty, best_first, room)

    def bar(self, size: int) -> float:
        return -math.inf


class ResultOverflow(Exception):
    """A search has, or clearly will have, more results than it may keep."""

    def __init__(self, estimate: float, problem: Problem) -> None:
        self.estimate, self.problem = estimate, problem


class Stopped(Exception):
    """The time is up, or another thread has failed."""


@dataclass(frozen=True)
class SearchControl:
    """What the caller wants of a search while it runs."""

    max_results: float = math.inf
    time_limit: float = math.inf  # seconds, not counting the loading of kernels
    progress: Progress = ignore_progress
    on_found: Callable[[Records], object] | None = None  # gets each result once, as it is found
    announce: Callable[[str], None] = ignore_step  # gets the name of what `progress` is a share of
    backend: Backend = Backend(None, None)  # noqa: RUF009  (it is immutable)
    on_prepared: Callable[[Problem], None] | None = (
        None  # called once the pairwise values are there
    )


class CandidateSink:
    """Takes a search's candidates from any thread, scores them, and collects those that pass."""

    def __init__(self, problem: Problem, control: SearchControl) -> None:
        self.problem, self.control = problem, control
        self.tally, self.lock, self.stopping = Tally(), threading.Lock(), False
        self.reported: dict[Shape, GroupSet] = {}  # collected ahead of the walk that will meet them
        self.on_collected: Callable[[Ints32, Shape], None] | None = None
        self.n_collected = 0
        self._began = working_seconds()
        self._estimate_due = min(_ESTIMATE_AT, control.max_results)
        query, resources = problem.query, problem.context.resources
        self._empty = np.empty(0, record_type(query.pattern, timed=control.on_found is not None))
        kept = min(query.top_k or math.inf, problem.n_candidates)
        self.results: BestCollector | FullCollector
        if query.per_target:
            each = min(query.per_target * len(problem.roots), problem.n_candidates)
            if min(kept, each) > control.max_results:
                raise UsageError("--per-target gives more results than --max-results.")
            resources.require(each * sorting_bytes(self._empty), "That --per-target")
            self.results = PerTargetCollector(self._empty, int(kept) + (not query.top_k), problem)
        elif query.top_k and kept <= control.max_results:
            resources.require(kept * sorting_bytes(self._empty), "That --top-k")
            self.results = BestCollector(self._empty, query.top_k)
        elif query.tau is None:
            raise UsageError(
                "--top-k is more than --max-results. Lower the one or raise the other."
            )
        else:
            self.results = FullCollector(self._empty, 0.5 * resources.spare())

    def cut(self, shape: Shape, floor: float = -math.inf) -> CutFunction:
        """What a group of this shape must reach, less the slack that filters allow."""
        least = max(floor, self.problem.query.least_merit(shape))
        return lambda: max(least, self.results.bar(shape.size)) - SCORE_SLACK

    def can_enter(self, nodes: Ints32, walk: Walk) -> Bools | None:
        """Once the best k all have the top score, which nodes could win the tie. None for all."""
        results, shape = self.results, walk.shape
        by_left = isinstance(walk, AnchorWalk) and shape.left == 1 < shape.right
        if not (by_left and isinstance(results, BestCollector)):
            return None
        if not results.is_full_at(self.problem.query.merit_range[1], shape.size):
            return None
        # Read after the k-th result's score, as it only falls once that is at the top.
        wins = nodes[:, 0] <= results.last_left
        return None if wins.all() else wins

    def alike(self, nodes: Ints32, walk: Walk, cut: CutFunction) -> tuple[Ints32, CutFunction]:
        """The leading nodes that share a cut, and that cut. Only `--per-target` has several."""
        results, shape = self.results, walk.shape
        if not isinstance(results, PerTargetCollector):
            return nodes, cut
        if isinstance(walk, TileWalk):  # which serves all left sides in each step
            walk.bars = partial(results.bars_of, size=shape.size)
            return nodes, cut
        root = nodes[0, 0]
        run = int(np.argmax(nodes[:, 0] != root)) or len(nodes)
        if self.problem.query.constrained and nodes.shape[1] == shape.size - 1:
            # Its seeds may all have failed, so its first results must raise its cut soon.
            is_full = results.lasts[0, root] > -math.inf
            run = min(run, _LAST_SCANS * (8 if is_full else 1))
        return nodes[:run], lambda: max(cut(), results.bars_of(root, shape.size) - SCORE_SLACK)

    def offer(self, groups: Ints32, shape: Shape, cut: CutFunction) -> None:
        """Score candidates. For top-k the likeliest go first, as they may rule out the rest."""
        self.check()
        if not len(groups):
            return
        groups, _, upper = self.problem.bound_filter.survivors(groups, shape, cut())
        query = self.problem.query
        size = max(256, 2 * (query.top_k or query.per_target or len(groups)))
        if len(groups) > size:
            order = np.argsort(-upper)
            groups, upper = groups.take(order, axis=0), upper[order]
        while len(groups) and upper[:size].max() >= cut():
            results, merits = self.problem.scorer.passing(groups[:size], shape, cut())
            new = self.are_new(results, shape)
            self.collect(results[new], merits[new], shape)
            groups, upper, size = groups[size:], upper[size:], 2 * size

    def are_new(self, results: Ints32, shape: Shape) -> Bools | slice:
        return self.reported[shape].lacks(results) if shape in self.reported else slice(None)

    def collect(self, groups: Ints32, merits: Floats, shape: Shape) -> None:
        """Take results that the scorer has just passed."""
        if not len(groups):
            return
        with self.lock:
            self.tally.accepted += len(groups)
            self.n_collected += len(groups)
            if self.on_collected:
                self.on_collected(groups, shape)
        self.keep(groups, merits, shape)

    def keep(self, groups: Ints32, merits: Floats, shape: Shape) -> None:
        if not len(groups):
            return
        records = records_of(groups, merits, shape, self.problem.query.pattern, self._empty.dtype)
        with self.lock:
            if self.control.on_found:
                records["timestamp"] = self.elapsed() * 1e9
            self.results.add(records)
            if isinstance(self.results, FullCollector) and len(self.results) > self._estimate_due:
                self._check_count()
            if self.control.on_found:
                self.control.on_found(records)

    def check(self) -> None:
        """With a checkpoint, the time limit waits for a moment at which the search can be saved."""
        if self.stopping or (self.is_late() and not self.control.backend.checkpoint):
            raise Stopped

    def is_late(self) -> bool:
        return self.elapsed() > self.control.time_limit

    def _check_count(self) -> None:
        """Give up as soon as the results are past the limit, or clearly will be."""
        limit, found = self.control.max_results, len(self.results)
        self._estimate_due = limit
        if self.stopping or self.problem.n_candidates <= limit:
            return
        estimates = [self.problem.estimate_count()]
        if estimates[0] > limit:
            estimates += [self.problem.estimate_count(seed) for seed in (1, 2)]
        # Under a time limit the search may well stop before it has that many.
        doomed = min(estimates) > _CLEARLY_OVER * limit and self.control.time_limit == math.inf
        if doomed or found > limit:
            self.stopping = True
            raise ResultOverflow(max(found, float(np.mean(estimates))), self.problem)

    def elapsed(self) -> float:
        return working_seconds() - self._began
