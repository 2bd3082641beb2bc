"""Filter and refine: bounds rule candidates out, and exact scores decide the rest."""

from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints32
from codep_cli.jit import scan_kernel
from codep_cli.search.anchors.scanning import sort_into
from codep_cli.search.query import Query, Shape, best_part
from codep_cli.search.records import Records, rounded, rows_of
from codep_cli.search.scores.measure import Extremes, Measure
from codep_cli.search.tolerances import SCORE_SLACK

_REASONS = np.array(["score", "jump", "gain", "reducible", ""], object)


class Roles(NamedTuple):
    """Which members may stand on each side. Of a one-sided group, one must be fit for the left."""

    left: Bools
    right: Bools

    def admit(self, groups: Ints32, shape: Shape) -> Bools:
        """Two-sided groups may be unfinished."""
        left, right = self.left[groups], self.right[groups]
        if shape.right:
            return np.asarray(left[:, : shape.left].all(1) & right[:, shape.left :].all(1))
        return np.asarray(left.any(axis=1) & (np.count_nonzero(~right, axis=1) <= 1))


class BoundFilter:
    """Rules out candidates by bounds on their scores: the "filter" of filter and refine."""

    def __init__(self, measure: Measure, query: Query, extremes: Extremes) -> None:
        self.measure, self.query, self._extremes = measure, query, extremes

    def survivors(self, nodes: Ints32, shape: Shape, cut: float) -> tuple[Ints32, Floats, Floats]:
        """The rows that may hold a result, with their lower and upper bounds."""
        lower, upper = self.measure.bounds(nodes, shape, self._extremes)
        kept = np.flatnonzero(upper >= cut)
        if self.query.constrained and shape.size > 2:
            needed = self.needed(nodes.take(kept, axis=0), shape, cut, whole=False)
            kept = kept[upper[kept] >= needed]
        return nodes.take(kept, axis=0), lower[kept], upper[kept]

    def needed(self, nodes: Ints32, shape: Shape, cut: float, *, whole: bool) -> Floats:
        """What a group must score, given the parts of these rows that it contains.

        With `whole` the rows are prefixes, and so such parts themselves. Infinite if none will do.
        """
        needed = np.full(len(nodes), cut)
        if not self.query.constrained:
            return needed
        query = self.query
        lower = best_part(self._lower, nodes, shape, whole=whole, largest=self.measure.only_grows)
        best = query.score_of(lower) - SCORE_SLACK
        if query.min_jump is not None:
            np.fmax(needed, query.merit_of(best + query.min_jump), out=needed)
        if query.min_gain is not None:
            np.fmax(needed, query.merit_of(best + query.min_gain * (1 - best)), out=needed)
        if query.irreducible and query.tau is not None:
            needed[best >= query.tau] = np.inf
        return needed

    def _lower(self, nodes: Ints32, shape: Shape) -> Floats:
        return self.measure.lower_bounds(nodes, shape, self._extremes)


class ExactScorer:
    """Decides by exact scores which candidates are results: the "refine" of filter and refine."""

    def __init__(
        self, measure: Measure, query: Query, targets: Ints32 | None, roles: Roles | None
    ) -> None:
        self._measure, self._query, self._roles = measure, query, roles
        self._is_target = np.zeros(0 if targets is None else measure.n_series, bool)
        if targets is not None:
            self._is_target.reshape(-1, query.members.per_series)[
                targets, : query.members.n_signs
            ] = True

    def arranged(self, groups: Ints32, shape: Shape) -> Ints32:
        """The groups as results show them, less any that targets or lags rule out."""
        query, out = self._query, np.empty_like(groups)
        out = out[: _arrange(groups, shape.left, self._is_target, query.directed, out)]
        if self._roles:
            out = out.compress(self._roles.admit(out, shape), axis=0)
        if query.directed and not query.both_ways and shape.left == shape.right:
            # With every member at lag 0, the group is also found the other way round.
            other = out[:, shape.left]
            can_lead = self._is_target[other] if len(self._is_target) else True
            is_mirror = ~query.members.lags(out).any(axis=1) & (other < out[:, 0]) & can_lead
            out = out.compress(~is_mirror, axis=0)
        return query.members.with_first_a_plus(out)

    def passing(self, groups: Ints32, shape: Shape, cut: float) -> tuple[Ints32, Floats]:
        """The candidates that are results and reach `cut`, arranged, with their merits."""
        query = self._query
        groups = self.arranged(groups, shape)
        merits = self._measure.merit(groups, shape)
        passes = merits >= cut
        if query.tau is not None:
            passes &= query.reach(query.score_of(merits), query.tau)
        groups, merits = groups.compress(passes, axis=0), merits[passes]
        if not query.constrained or shape.size == 2:
            return groups, merits
        passes = ~np.logical_or.reduce(self._broken(groups, shape, query.score_of(merits)))
        return groups.compress(passes, axis=0), merits[passes]

    def verdicts(self, groups: Ints32, shape: Shape) -> tuple[Floats, list[str]]:
        """The scores of arranged groups, and the first condition that each fails; "" for none."""
        scores, query = self._measure.score(groups, shape), self._query
        low = ~query.reach(scores, -np.inf if query.tau is None else query.tau)
        failures = [low, *self._broken(groups, shape, scores), low | True]
        return scores, _REASONS[np.argmax(failures, axis=0)].tolist()

    def _broken(self, groups: Ints32, shape: Shape, scores: Floats) -> list[Bools]:
        """Which groups jump too little, which gain too little, and which are reducible."""
        query, none = self._query, np.zeros(len(groups), bool)
        if not query.constrained or shape.size == 2:
            return [none] * 3
        best, jump, gain = (
            best_part(self._measure.score, groups, shape),
            query.min_jump,
            query.min_gain,
        )
        gains = ~none
        if gain is not None:  # a part that scores 1 leaves nothing to gain
            gains = rounded(scores - best - gain * (1 - best)) >= 0
            gains &= (rounded(1 - best) > 0) | (gain == 0)
        return [
            none if jump is None else ~query.reach(scores - best, jump),
            ~gains,
            query.reach(best, query.tau or 0.0) if query.irreducible else none,
        ]

    def scored(self, records: Records) -> Records:
        """With the scores that users see, in place of merits."""
        if self._query.traits.has_units:
            records = records.copy()
            for shape in self._query.shapes(self._query.pattern.size, targeted=False):
                rows, groups = rows_of(records, shape, self._query.pattern)
                records["score"][rows] = self._measure.score(groups, shape)
        return records

    def jumps(self, records: Records) -> Floats:
        """How far each result beats its best sub-combination; NaN for a pair."""
        jumps = np.full(len(records), np.nan)
        for shape in self._query.shapes(self._measure.n_series, targeted=False):
            rows, groups = rows_of(records, shape, self._query.pattern)
            jumps[rows] = records["score"][rows] - best_part(self._measure.score, groups, shape)
        return jumps


@scan_kernel(interpretable=True)
def _arrange(groups: Ints32, n_left: int, is_target: Bools, directed: bool, out: Ints32) -> int:
    """Sort each side. Of two equal sides, put first the one with the lowest position.

    With targets, the first member must be one. In a pair or a one-sided group another member
    could take that role too, so there the first must be the lowest target, lest the group repeat.
    Directed sides keep their places, and the left must come with its lowest member first.
    """
    size, count = groups.shape[1], 0
    for group in groups:
        row = out[count]
        sort_into(group[:n_left], row[:n_left])
        sort_into(group[n_left:], row[n_left:])
        if directed:
            count += row[0] == group[0] and (len(is_target) == 0 or is_target[group[0]])
            continue
        if len(is_target):
            wanted = is_target[group[0]]
            if size == 2 or size == n_left:
                for member in group:
                    wanted &= member >= group[0] or not is_target[member]
            count += wanted
            continue
        if 2 * n_left == size and row[n_left] < row[0]:
            for place in range(n_left):
                row[place], row[n_left + place] = row[n_left + place], row[place]
        count += 1
    return count
