"""Runs a search: shape by shape, in blocks, from proposals through the judge to the collector."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.errors import UsageError
from codep_cli.jit import loading_seconds
from codep_cli.scheduling.blocks import Progress, ignore_progress, run_blocks
from codep_cli.search.collectors import SORTING_BYTES, SORTING_KEYS, BestCollector, FullCollector
from codep_cli.search.problem import Problem
from codep_cli.search.records import Records, columns_of, record_type, rows_of
from codep_cli.search.scouting import Scout, Seen
from codep_cli.search.seeds import falling_floors, seed_groups
from codep_cli.search.shapes import Shape
from codep_cli.search.tolerances import SCORE_SLACK
from codep_cli.search.walks import Cut, Tally, Walk, descend, expand

_CENSUS_AT = 250_000  # results, by when an estimate costs little beside the work already done
_CLEARLY_OVER = 1.5  # an estimate this far past the limit is not just bad luck
_ENOUGH_ROOTS = 256  # to share among threads and to report progress
_SCOUTED_SIZE = 4  # smaller shapes are searched outright in less time than scouting takes
_SCOUTING_ROUNDS = 8
_MOST_SCOUTED = 4_000_000


class OverflowOfResults(Exception):
    def __init__(self, estimate: float) -> None:
        self.estimate = estimate


class _StopError(Exception):
    pass


@dataclass(frozen=True)
class Watch:
    """What the caller wants of a search while it runs."""

    max_results: float = math.inf
    time_limit: float = math.inf  # seconds, not counting the loading of kernels
    progress: Progress = ignore_progress
    on_found: Callable[[Records], object] | None = None  # gets each result once, as it is found


class Block(NamedTuple):
    """A share of one walk. Blocks are independent, and their results merge in any order."""

    nodes: Ints32
    frozen: float | None  # None lets it freeze the cut that holds when it starts


class Search:
    def __init__(self, problem: Problem, watch: Watch) -> None:
        self.problem, self._watch = problem, watch
        self.tally, self.complete = Tally(), True
        self.strategies: set[str] = set()
        self._lock, self._stopping = threading.Lock(), False
        self._began = time.perf_counter() - loading_seconds()
        self._census_due = min(_CENSUS_AT, watch.max_results)
        query, resources = problem.query, problem.means.resources
        self._empty = np.empty(0, record_type(query.pattern, timed=watch.on_found is not None))
        self.results: BestCollector | FullCollector
        if query.top_k is None:
            self.results = FullCollector(self._empty, 0.5 * resources.spare())
        else:
            each = 1.2 * (SORTING_BYTES * self._empty.itemsize + SORTING_KEYS)
            resources.require(each * min(query.top_k, problem.n_candidates), "That --top-k")
            self.results = BestCollector(self._empty, query.top_k)

    def run(self) -> "Search":
        problem = self.problem
        if min(problem.query.top_k or 0, problem.n_candidates) > self._watch.max_results:
            raise UsageError(
                "--top-k is more than --max-results. Lower the one or raise the other."
            )
        try:
            for shape in self.problem.shapes:
                if isinstance(self.results, BestCollector):
                    self._find_best(shape, self.results)
                else:
                    self._find_all(shape)
        except _StopError:
            self.complete = False
        return self

    def _cut(self, shape: Shape, floor: float = -math.inf) -> Cut:
        tau = self.problem.query.tau
        least = max(floor, self.problem.query.score_range[0] if tau is None else tau)
        return lambda: max(least, self.results.bar(shape.size)) - SCORE_SLACK

    def _find_best(self, shape: Shape, best: BestCollector) -> None:
        problem, query = self.problem, self.problem.query
        if best.bar(shape.size) > query.score_range[1]:
            return
        seeds, share = seed_groups(problem.measure, shape, problem.roots)
        scores = problem.measure.score(seeds, shape)
        self._offer(seeds, shape, self._cut(shape))
        for floor in falling_floors(scores, (query.top_k or 0) * share):
            cut = self._cut(shape, floor)
            if self._scouts(shape):
                self._climb(shape, seeds[np.argsort(-scores)[:64]], cut, best)
            self._walk(shape, cut)
            best.settle()
            if self._cut(shape)() >= floor - SCORE_SLACK:
                return

    def _climb(self, shape: Shape, groups: Ints32, cut: Cut, best: BestCollector) -> None:
        """Scout around the leading results for as long as that finds better ones."""
        scout = Scout(self.problem.screen, shape, self.problem.targeted, self.tally)
        for _ in range(_SCOUTING_ROUNDS):
            before = best.best()
            for found in scout.around(groups, cut):
                self._offer(found, shape, cut)
            if np.array_equal(best.best(), before):
                return
            groups = rows_of(best.best(), shape, self.problem.query.pattern)[1][:256]

    def _find_all(self, shape: Shape) -> None:
        cut = self._cut(shape)
        self._walk(shape, cut, self._flood(shape, cut) if self._watch.on_found else None)

    def _flood(self, shape: Shape, cut: Cut) -> Seen | None:
        """Report every result that swaps lead to from the seeds, and remember which those were."""
        problem = self.problem
        if not self._scouts(shape):
            return None
        reported = Seen(problem.measure.n_series, shape.size)
        scout = Scout(problem.screen, shape, problem.targeted, self.tally)
        frontier = [seed_groups(problem.measure, shape, problem.roots)[0]]
        while frontier and len(reported) < _MOST_SCOUTED:
            groups, frontier = np.concatenate(frontier), []
            for found in scout.around(groups, cut):
                self._check()
                found = problem.screen.survivors(found, shape, cut())[0]
                results, scores = problem.judge.passing(found, shape, cut())
                if len(new := reported.add(results)):
                    frontier.append(results[new])
                    self._collect(results[new], scores[new], shape)
                if len(reported) >= _MOST_SCOUTED:
                    break
        return reported

    def _scouts(self, shape: Shape) -> bool:
        return shape.size >= _SCOUTED_SIZE and Seen.can_hold(
            self.problem.measure.n_series, shape.size
        )

    def _walk(self, shape: Shape, cut: Cut, reported: Seen | None = None) -> None:
        walk = self.problem.walk(shape, cut())
        self.strategies.add(walk.name)
        blocks = self._blocks(walk, cut, reported)
        finished = 0

        def run(block: Block) -> None:
            nonlocal finished
            tally, frozen = Tally(), cut() if block.frozen is None else block.frozen
            try:
                for groups in descend(walk, block.nodes, frozen, cut, tally):
                    self._offer(groups, shape, cut, reported)
            except BaseException as error:
                self._stopping = True
                if not isinstance(error, _StopError):
                    raise
            with self._lock:
                self.tally.add(tally)
                finished += 1
                if shape.size == self.problem.shapes[-1].size and not self._stopping:
                    self._show_progress(shape, finished / len(blocks))

        run_blocks(run, blocks, self.problem.means.resources.threads)
        if self._stopping:
            raise _StopError

    def _show_progress(self, shape: Shape, share: float) -> None:
        """Only the largest shapes count: each smaller one costs a small part of the next."""
        largest = [other for other in self.problem.shapes if other.size == shape.size]
        self._watch.progress((largest.index(shape) + share) / len(largest))

    def _blocks(self, walk: Walk, cut: Cut, reported: Seen | None) -> list[Block]:
        """Each block takes nodes from all over the list, so that all cost about the same."""
        nodes, frozen, refreezes = walk.roots, cut(), walk.refreezes
        n_series, size = self.problem.measure.n_series, walk.shape.size
        wanted = max(
            1, min(int(n_series ** (size - 1) / 2e5), 64 * (size - 2) ** 2 + n_series // 32)
        )
        if walk.name == "clusters":
            wanted *= 4
        while 0 < len(nodes) < min(4 * wanted, _ENOUGH_ROOTS) and wanted > 1:
            steps = list(expand(walk, nodes, frozen, self.tally))
            for step in steps:
                self._offer(step.groups, walk.shape, cut, reported)
            nodes, refreezes = np.concatenate([step.nodes for step in steps]), False
        count = min(wanted, len(nodes))
        return [
            Block(np.ascontiguousarray(nodes[start::count]), None if refreezes else frozen)
            for start in range(count)
        ]

    def _offer(self, groups: Ints32, shape: Shape, cut: Cut, reported: Seen | None = None) -> None:
        """Judge candidates. For top-k the likeliest go first, as they may rule out the rest."""
        self._check()
        if not len(groups):
            return
        groups, _, upper = self.problem.screen.survivors(groups, shape, cut())
        size = max(256, 2 * (self.problem.query.top_k or len(groups)))
        if len(groups) > size:
            order = np.argsort(-upper)
            groups, upper = groups.take(order, axis=0), upper[order]
        while len(groups) and upper[0] >= cut():
            results, scores = self.problem.judge.passing(groups[:size], shape, cut())
            if reported:
                new = reported.lacks(results)
                results, scores = results[new], scores[new]
            if len(results):
                self._collect(results, scores, shape)
            groups, upper, size = groups[size:], upper[size:], 2 * size

    def _collect(self, groups: Ints32, scores: Floats, shape: Shape) -> None:
        records = np.empty(len(groups), self._empty.dtype)
        records["score"], records["members"] = scores, -1
        for place, column in enumerate(columns_of(shape, self.problem.query.pattern)):
            records["members"][:, column] = groups[:, place]
        with self._lock:
            self.tally.accepted += len(records)
            if self._watch.on_found:
                records["timestamp"] = self._elapsed() * 1e9
            self.results.add(records)
            if isinstance(self.results, FullCollector) and len(self.results) > self._census_due:
                self._check_count()
            if self._watch.on_found:
                self._watch.on_found(records)

    def _check_count(self) -> None:
        """Give up as soon as the results are past the limit, or clearly will be."""
        limit, found = self._watch.max_results, len(self.results)
        self._census_due = limit
        if self._stopping or self.problem.n_candidates <= limit:
            return
        tau = self.problem.query.tau or 0.0
        estimates = [self.problem.census(tau).total]
        if estimates[0] > limit:
            estimates += [self.problem.census(tau, seed).total for seed in (1, 2)]
        # Under a time limit the search may well stop before it has that many.
        doomed = min(estimates) > _CLEARLY_OVER * limit and self._watch.time_limit == math.inf
        if doomed or found > limit:
            self._stopping = True
            raise OverflowOfResults(max(found, float(np.mean(estimates))))

    def _check(self) -> None:
        if self._stopping or self._elapsed() > self._watch.time_limit:
            raise _StopError

    def _elapsed(self) -> float:
        return time.perf_counter() - loading_seconds() - self._began
