"""The results on the window, kept equal to those of a fresh search."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints, Ints32
from codep_cli.jit import working_seconds
from codep_cli.runtime.blocks import one_blas_thread
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.spilling import joined
from codep_cli.runtime.timing import Stopwatch
from codep_cli.search.collecting import ResultOverflow, SearchControl
from codep_cli.search.engine import Search
from codep_cli.search.members import ExcludedPairs
from codep_cli.search.problem import Problem, SearchContext
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import (
    Records,
    best_first,
    each_once,
    record_type,
    records_of,
    rows_of,
)
from codep_cli.search.scores.measure import Refreshable
from codep_cli.search.tolerances import SCORE_SLACK
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.streaming.incremental import (
    LiveProducts,
    can_find_touching,
    groups_touching,
    pairs_of_pairs,
)
from codep_cli.streaming.window import WindowChange

MODES = ("hybrid", "incremental", "recompute")
_MEMORY = 0.97  # the weight that a timing keeps with each newer one
_SURPRISE = 2.5  # a timing this many times off its forecast is a fluke, or shows up an earlier one
_EXPLORING = 0.02  # the share of the time that may go to checking on the slower way
_ALIKE = 0.01  # a spread of shares under which a slope is mostly noise

_FEWEST_SPARES = 16  # results kept beyond the best k, to take the place of those that fall
_MOST_ABOVE_FLOOR = 20  # times the pool; more show that the floor was too low to be of use
_FLOORLESS_EPOCHS = 16  # after that


class CostLine:
    """Seconds as a straight line in the share of the series that changed."""

    def __init__(self) -> None:
        self.likely_slope = 0.0  # stands in while the shares seen are too alike to show one
        self._weight = self._share = self._seconds = self._spread = self._covariance = 0.0

    def observe(self, share: float, seconds: float) -> None:
        """A busy machine only ever adds time, so a quick timing is trusted more than a slow one."""
        forecast, memory = self.predict(share), _MEMORY
        if forecast > _SURPRISE * seconds:
            memory = _MEMORY / 4
        elif forecast > 0:
            seconds = min(seconds, _SURPRISE * forecast)
        self._weight = memory * self._weight + 1
        step = share - self._share
        self._share += step / self._weight
        self._seconds += (seconds - self._seconds) / self._weight
        self._spread = memory * self._spread + step * (share - self._share)
        self._covariance = memory * self._covariance + step * (seconds - self._seconds)

    def predict(self, share: float) -> float:
        slope = (self._covariance + _ALIKE * self.likely_slope) / (self._spread + _ALIKE)
        return self._seconds + max(slope, 0.0) * (share - self._share) if self._weight else 0.0


class ModeChooser:
    """Picks for each epoch the mode that has lately been quicker for as many changes."""

    def __init__(self) -> None:
        self.incremental, self.recompute = CostLine(), CostLine()
        self.switch = CostLine()  # making a fresh measure ready for replacements
        self._credit = 0.0

    def prefers_incremental(self, share: float, *, ready: bool) -> bool:
        whole = self.recompute.predict(1.0)
        # Products row by row cost twice what the symmetric matrix does.
        self.incremental.likely_slope = 2 * whole
        part = self.incremental.predict(share) + (0.0 if ready else self.switch.predict(1.0))
        if part <= whole:
            return True
        # One slow timing must not shut a way out for good.
        self._credit += _EXPLORING * whole
        if self._credit < part:
            return False
        self._credit = 0.0
        return True


def can_be_incremental(query: Query) -> bool:
    return query.traits.incremental and not query.signed


class Tracker:
    """Keeps the results on the window equal to those of a fresh search.

    Inside, members are numbered among the series that take part; `results` has them among all.

    For top-k the pool holds every result ahead of `_last`, which is some way past the k-th.
    """

    def __init__(
        self,
        query: Query,
        targets: Ints32 | None,
        excluded_pairs: ExcludedPairs | None,
        resources: Resources,
        mode: str,
        max_results: int,
    ) -> None:
        self._top_k, self._targets, self._excluded_pairs = query.top_k, targets, excluded_pairs
        self._mode = mode if can_be_incremental(query) else "recompute"
        if query.top_k:
            query = replace(query, top_k=query.top_k + max(query.top_k // 2, _FEWEST_SPARES))
        self._query, self._resources = query, resources
        self._max_results = math.inf if query.top_k else max_results
        self._chooser, self._floorless = ModeChooser(), 0
        self._problem: Problem | None = None
        self._live: LiveProducts | None = None
        self._pool = self._empty = np.empty(0, record_type(query.pattern))
        self._last: Records | None = None  # None if the pool holds every result
        self.taking_part: Bools = np.empty(0, bool)
        self._stale = self.taking_part
        self._series: Ints = np.empty(0, np.int64)  # those that do

    @property
    def results(self) -> Records:
        results = self._pool[: self._top_k]
        results = self._problem.scorer.scored(results) if self._problem else results
        if len(self._series) < len(self.taking_part):
            members, results = self._query.members, results.copy()
            series = self._series[members.series(results["members"])]
            results["members"] = members.with_series(results["members"], series)
        return results

    def why_left(self, records: Records) -> list[tuple[str, float | None]]:
        """For each group that is no longer a result: the reason, and its score now, if any."""
        if not len(records):
            return []
        query, problem = self._query, self._problem
        members, series = records["members"], query.members.series(records["members"])
        is_stale = np.r_[self._stale, False][series].any(axis=1)
        found = [("stale" if stale else "constant", math.nan) for stale in is_stale]
        scored = np.flatnonzero(np.r_[self.taking_part, True][series].all(axis=1))
        inner = records[scored]
        inner["members"] = query.members.with_series(members, self._series.searchsorted(series))[
            scored
        ]
        for shape in problem.shapes if problem else ():
            rows, groups = rows_of(inner, shape, query.pattern)
            scores, reasons = problem.scorer.verdicts(groups, shape)  # type: ignore[union-attr]
            for row, reason, score in zip(scored[rows], reasons, scores.tolist(), strict=True):
                found[row] = (reason or "displaced", score) if score == score else found[row]
        return [(reason, None if math.isnan(score) else score) for reason, score in found]

    def refresh(self, values: Floats, change: WindowChange, stale: Bools) -> str:
        """Follow a change to the window, in which the `stale` series sit out. Returns the mode."""
        if not np.array_equal(stale, self._stale):
            change, self._stale = WindowChange(None, slid=False), stale
        changed = change.series
        if changed is not None and not len(changed):
            return "incremental" if self._mode != "recompute" else "recompute"
        with one_blas_thread():
            if changed is not None and self._updated(values, changed):
                return "incremental"
            if change.slid and self._slid(values):
                return "incremental"
            with _timing(self._chooser.recompute, 1.0):
                self._recompute(values)
        return "recompute"

    def _recompute(self, values: Floats) -> None:
        taking_part = _vary(values) & ~self._stale
        seeds = self._pool if np.array_equal(taking_part, self.taking_part) else self._empty
        self.taking_part, series = taking_part, np.flatnonzero(taking_part)
        self._series, self._problem, self._live, self._pool = series, None, None, self._empty
        targets, excluded_pairs = self._targets, self._excluded_pairs
        if targets is not None:
            targets = series.searchsorted(targets[taking_part[targets]]).astype(np.int32)
        if len(series) < 2 or (targets is not None and not len(targets)):
            return

        context, varied = (
            SearchContext(self._resources, Stopwatch()),
            values if taking_part.all() else values[series],
        )
        self._problem = Problem.of(
            varied, self._query, context, targets, excluded_pairs and excluded_pairs.among(series)
        )
        if self._mode != "recompute" and isinstance(measure := self._problem.measure, Refreshable):
            self._live = LiveProducts(measure, self._query, self._resources.threads)
        self._search(self._problem, seeds)

    def _search(self, problem: Problem, seeds: Records) -> None:
        known, size = [self._empty], self._query.top_k
        for shape in problem.shapes if size else ():
            groups = rows_of(seeds, shape, self._query.pattern)[1]
            known.append(self._scored_records(problem, groups, shape, -math.inf))
        if size and self._searched_above(problem, joined(known)["score"], size):
            return
        search = Search(problem, SearchControl(self._max_results))
        search.offer_known(joined(known))
        self._pool = _results_of(search)
        self._last = self._pool[-1:] if len(self._pool) == size else None

    def _searched_above(self, problem: Problem, known: Floats, size: int) -> bool:
        """Enough known groups set a floor for the best k, and one pass finds all above it."""
        top_k, self._floorless = self._top_k or 0, max(self._floorless - 1, 0)
        if len(known) < top_k or self._floorless or self._query.irreducible:  # tau defines that
            return False
        floor = np.sort(known)[::-1][: (top_k + size) // 2][-1]
        above = problem.asking(top_k=None, tau=self._query.threshold_at(floor))
        try:
            self._pool = _results_of(Search(above, SearchControl(_MOST_ABOVE_FLOOR * size)))[:size]
        except ResultOverflow:
            self._floorless = _FLOORLESS_EPOCHS
            return False
        self._last = self._pool[-1:]
        return True

    def _slid(self, values: Floats) -> bool:
        """Search again on updated products. A new row moves other rows' ranks too."""
        problem, live = self._problem, self._live
        if not problem or not live or self._query.traits.on_ranks:
            return False
        if not np.array_equal(_vary(values) & ~self._stale, self.taking_part):
            return False
        if not live.slide(values if self.taking_part.all() else values[self._series]):
            return False
        self._problem = problem.asking()
        self._search(self._problem, self._pool)
        return True

    def _updated(self, values: Floats, changed: Ints) -> bool:
        """Revisit only the changed series, if that is possible and likely to be quicker."""
        problem, live, chooser = self._problem, self._live, self._chooser
        if not problem or not live:
            return False
        share, ready = len(changed) / len(values), live.nearness is not None
        if self._mode == "hybrid" and not chooser.prefers_incremental(share, ready=ready):
            return False
        if not ready:
            with _timing(chooser.switch, 1.0):
                live.make_ready()
        new = values[changed]
        vary = _vary(new) & ~self._stale[changed]
        if (vary != self.taking_part[changed]).any():
            return False
        if not vary.any():
            return True
        members = self._series.searchsorted(changed[vary])
        with _timing(chooser.incremental, share):
            if not live.replace(members, new if vary.all() else new[vary]):
                return False
            if not self._revisited(problem, live, members):
                fresh = problem.asking()
                self._search(fresh, self._pool)
        return True

    def _revisited(self, problem: Problem, live: LiveProducts, changed: Ints) -> bool:
        """Swap the pool's groups with a changed member for those that qualify now."""
        query, last = self._query, self._last
        cut = query.least_merit(Shape(1, 1))
        cut = (cut if last is None else max(cut, float(last["score"][0]))) - SCORE_SLACK
        limits = live.limits(cut)
        if not can_find_touching(problem) or not limits or not live.nearness:
            return False
        is_changed = np.zeros(problem.n_series + 1, bool)  # the last is for the padding of −1
        is_changed[changed] = True
        batches = [self._pool[~is_changed[self._pool["members"]].any(axis=1)]]
        for shape in problem.shapes:
            if shape.left == 2:
                groups = pairs_of_pairs(problem, changed, cut)
            else:
                groups = groups_touching(live.nearness, changed, shape, limits)
            if groups is None:
                return False
            if len(groups):
                groups = problem.bound_filter.survivors(groups, shape, cut)[0]
                batches.append(self._scored_records(problem, groups, shape, cut))
        pool = each_once(joined(batches))
        if last is not None:
            pool = pool[: int(best_first(joined([pool, last])).argmax())]
            if len(pool) < (self._top_k or 0):
                return False
        if len(pool) > self._max_results:
            raise ResultOverflow(len(pool), problem)
        self._pool = pool[: query.top_k]
        if len(self._pool) == query.top_k:
            self._last = self._pool[-1:]
        return True

    def _scored_records(
        self, problem: Problem, groups: Ints32, shape: Shape, cut: float
    ) -> Records:
        groups, scores = problem.scorer.passing(groups, shape, cut)
        return records_of(groups, scores, shape, self._query.pattern, self._empty.dtype)


def _results_of(search: Search) -> Records:
    return joined(list(search.run().results.batches(1 << 20)))


def _vary(values: Floats) -> Bools:
    """The series that are neither constant nor still without a value somewhere in the window."""
    if values.shape[1] < FEWEST_ROWS:
        return np.zeros(len(values), bool)
    return values.min(axis=1) < values.max(axis=1)


@contextmanager
def _timing(line: CostLine, share: float) -> Iterator[None]:
    start = working_seconds()
    yield
    line.observe(share, working_seconds() - start)
