"""Finds good groups early, from guesses and by adding or swapping one member at a time.

This changes how soon results are found, never which. Good groups mostly differ from other good
groups in one member, so it raises a top-k threshold early and puts most progressive results first.
"""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.runtime.blocks import spans
from codep_cli.runtime.paging import fetch_rows
from codep_cli.search.anchor_walk import AnchorWalk
from codep_cli.search.anchors.scanning import GrowerRequest, Order
from codep_cli.search.collecting import BestCollector, CandidateSink
from codep_cli.search.problem import Problem
from codep_cli.search.query import Shape
from codep_cli.search.records import GroupSet, Records, rows_of
from codep_cli.search.scores.measure import Measure
from codep_cli.search.walks import CutFunction, descend

_SEEDS = 256
_FIRST_RANK = 16
_CELLS_AT_ONCE = 1 << 16

_LEAST_SIZE = 4  # smaller shapes are searched outright in less time than this takes
_CLIMBING_ROUNDS = 8
_LEADERS = 256
_STARTS_AT_ONCE = 200_000
_MOST_REACHED = 2_000_000
_NEAR_MISS = 0.2  # of the way from the threshold to the best possible score, below it
_MISSES_PER_RESULT = 20  # that may be followed to reach other results


def seed_groups(measure: Measure, shape: Shape, roots: Ints32) -> tuple[Ints32, float]:
    """Some of the roots, each with its nearest series; and the share of the roots that it took."""
    sampled = roots[:: math.ceil(len(roots) / _SEEDS)]
    fetch_rows(measure.pairs, sampled)
    nearness = np.fmax(measure.affinity(sampled), -np.inf)
    tries = min(_SEEDS // len(sampled), measure.n_series)
    seconds = np.argsort(-nearness)[:, :tries] if tries > 1 else nearness.argmax(axis=1)
    members = [sampled.repeat(tries), seconds.ravel()]
    nearness = nearness.repeat(tries, axis=0)
    possible = nearness[np.arange(len(nearness)), members[-1]] > -np.inf
    while len(members) < shape.size:
        fetch_rows(measure.pairs, members[-1])
        nearness += measure.affinity(members[-1].astype(np.int32))
        np.fmax(nearness, -np.inf, out=nearness)
        members.append(nearness.argmax(axis=1))
        possible &= nearness[np.arange(len(nearness)), members[-1]] > -np.inf
    return np.stack(members, axis=1).astype(np.int32)[possible], len(sampled) / len(roots)


def seed_each_root(sink: CandidateSink, best: BestCollector, shape: Shape) -> None:
    """Give every left side some good results: by greedy choice, and then by swaps."""
    problem, least = sink.problem, sink.cut(shape)
    count = min(2 * (problem.query.per_target or 0) + 2, problem.measure.n_series)
    for part in spans(len(problem.roots), max(1, _CELLS_AT_ONCE // problem.measure.n_series)):
        groups = problem.roots[part, None]
        for placed in range(1, shape.right):
            groups = _extended(problem, groups, Shape(1, placed), 1)
        for _ in range(shape.right):
            sink.check()
            found = _extended(problem, groups, shape, count)
            sink.collect(*problem.scorer.passing(found, shape, least()), shape)
            leaders = found[np.diff(found[:, 0], prepend=-1) != 0]
            groups = np.delete(leaders, 1, axis=1)
    best.settle()


def _extended(problem: Problem, prefixes: Ints32, shape: Shape, count: int) -> Ints32:
    """Each prefix with its most promising last members, the best first."""
    fetch_rows(problem.measure.pairs, prefixes)
    promise = np.fmax(problem.measure.promise(prefixes, shape), -np.inf)
    if problem.roles:
        promise[:, ~problem.roles.right] = -np.inf
    lasts = np.argpartition(promise, -count)[:, -count:]
    values = np.take_along_axis(promise, lasts, axis=1)
    lasts = np.take_along_axis(lasts, np.argsort(-values), axis=1)
    groups = np.c_[prefixes.repeat(count, axis=0), lasts.ravel()].astype(np.int32)
    return groups[np.take_along_axis(promise, lasts, axis=1).ravel() > -np.inf]


def falling_floors(scores: Floats, rank: float) -> list[float]:
    """Thresholds to try in turn: the seeds' score at about `rank`, at twice that, and so on.

    A search is far cheaper at a high threshold, so it pays to try one that may prove too high.
    """
    falling = np.sort(scores[~np.isnan(scores)])[::-1]
    places, place = [], min(math.ceil(rank), _FIRST_RANK)
    while place < len(falling):
        places.append(place - 1)
        place += min(place, max(1, (len(falling) - place) // 2))
    return [*dict.fromkeys(falling[places].tolist()), -math.inf]


def climb(
    sink: CandidateSink, best: BestCollector, shape: Shape, seeds: Ints32, cut: CutFunction
) -> None:
    """Search around the leading results for as long as that finds better ones."""
    if not _is_worth_it(sink.problem, shape):
        return
    finder, starts = NeighbourFinder(sink, shape), [(seeds, shape)]
    for _ in range(_CLIMBING_ROUNDS):
        before = best.best()
        for groups, own in starts + _by_shape(sink.problem, before[:_LEADERS]):
            for found in finder.around(groups, own, cut):
                sink.offer(found, shape, cut)
        if np.array_equal(best.best(), before):
            return
        starts = []


def collect_reachable(sink: CandidateSink, shape: Shape) -> None:
    """Collect every result that single steps reach from the seeds and the smaller results."""
    problem, cut = sink.problem, sink.cut(shape)()
    if not _is_worth_it(problem, shape):
        return
    reported = sink.reported[shape] = GroupSet(problem.measure.n_series, shape.size)
    score = problem.query.score_of(cut)
    near = score - _NEAR_MISS * min(problem.query.score_range[1] - score, abs(score) / 4)
    near = min(cut, float(problem.query.merit_of(near)))
    finder, followed = NeighbourFinder(sink, shape), 0
    starts = _by_shape(problem, next(sink.results.batches(_MOST_REACHED)))
    starts.append((seed_groups(problem.measure, shape, problem.roots)[0], shape))
    while starts:
        onward, near_misses = [np.empty((0, shape.size), np.int32)], []
        for found in chain.from_iterable(finder.around(*at, lambda: near) for at in starts):
            sink.check()
            found, _, upper = problem.bound_filter.survivors(found, shape, near)
            results, scores = problem.scorer.passing(found[upper >= cut], shape, cut)
            new = reported.add(results)
            sink.collect(results[new], scores[new], shape)
            if len(reported) >= _MOST_REACHED:
                return
            room = max(0, _MISSES_PER_RESULT * (len(reported) + _LEADERS) - followed)
            misses = problem.scorer.arranged(found[upper < cut][:room], shape)
            followed += len(misses)
            onward.append(results[new])
            near_misses.append(misses)
        groups = np.concatenate(onward + near_misses)
        starts = [(groups[part], shape) for part in spans(len(groups), _STARTS_AT_ONCE)]


def _is_worth_it(problem: Problem, shape: Shape) -> bool:
    return shape.size >= _LEAST_SIZE and GroupSet.can_hold(problem.measure.n_series, shape.size)


def _by_shape(problem: Problem, records: Records) -> list[tuple[Ints32, Shape]]:
    return [(rows_of(records, shape, problem.query.pattern)[1], shape) for shape in problem.shapes]


class NeighbourFinder:
    """Proposes the groups that differ from given ones by one member."""

    def __init__(self, sink: CandidateSink, shape: Shape) -> None:
        self._bound_filter, self._targeted = sink.problem.bound_filter, sink.problem.rooted
        self._shape, self._tally = shape, sink.tally
        self._scanned: dict[Shape, GroupSet] = {}

    def around(self, groups: Ints32, shape: Shape, cut: CutFunction) -> Iterator[Ints32]:
        """Candidates one step from these groups, less those that an earlier call came to.

        The step is a swap for groups of this finder's own shape, and else one more member.
        """
        measure = self._bound_filter.measure
        for turned, prefixes in self._prefixes(groups, shape).items():
            grower = measure.grower(GrowerRequest(turned, cut(), n_roots=0))
            if grower is None:
                return
            scanned = self._scanned.setdefault(turned, GroupSet(measure.n_series, turned.size - 1))
            prefixes = prefixes[scanned.add(prefixes)]
            walk = AnchorWalk(grower, self._bound_filter, turned, prefixes[:0, 0], Order.ANY)
            for found in descend(walk, prefixes, cut(), cut, self._tally):
                yield found if turned == self._shape else np.roll(found, self._shape.left, axis=1)

    def _prefixes(self, groups: Ints32, shape: Shape) -> dict[Shape, Ints32]:
        """A scan completes the second side, so a group may have to be turned round for it."""
        wanted = {self._shape, Shape(*self._shape[::-1])} if shape.right else {self._shape}
        found: dict[Shape, list[Ints32]] = {}
        for dropped in range(self._targeted, shape.size) if shape == self._shape else [None]:
            left = [place for place in range(shape.left) if place != dropped]
            right = [place for place in range(shape.left, shape.size) if place != dropped]
            for full, short in [(left, right), (right, left)][: 1 if self._targeted else 2]:
                turned = Shape(len(full), len(short) + 1) if shape.right else self._shape
                if full and turned in wanted and len(full + short) + 1 == turned.size:
                    found.setdefault(turned, []).append(groups.take(full + short, axis=1))
        return {turned: np.concatenate(prefixes) for turned, prefixes in found.items()}
