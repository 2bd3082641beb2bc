"""`--distinct` and `--max-per-series`: keeps results in their order, and bars their likes."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from codep_cli.arrays import Bools, Ints, Ints32
from codep_cli.runtime.checkpoint import Arrays, Checkpoint
from codep_cli.runtime.spilling import joined
from codep_cli.search.members import BarredPairs
from codep_cli.search.problem import Problem
from codep_cli.search.records import Records, each_once, record_type, rounded
from codep_cli.series.standardise import unit_vectors

_SHELF, _PENDING = "selected", "pending"
_FIRST_DEPTH, _MOST_AT_ONCE = 256, 1_000_000  # results of one search
_LOOK_AHEAD = 256


class Selection:
    """The results kept so far, and the search that gives the next ones."""

    def __init__(self, problem: Problem, checkpoint: Checkpoint | None) -> None:
        self._problem, self._query, self._checkpoint = problem, problem.query, checkpoint
        self.kept: dict[bytes, Records] = {}
        self._barred: list[tuple[Ints, Ints]] = []
        self._searches, self._is_done, self._depth = 0, False, 0
        self._units = unit_vectors(problem.inputs.values) if self._query.distinct else np.empty(0)
        self._alike: dict[int, Ints] = {}
        # By series, with a last entry for padding: in how many more results each may be.
        self._uses = np.full(problem.n_series + 1, self._query.max_per_series or np.inf, float)
        self._uses[[-1, *([] if problem.targets is None else problem.targets)]] = np.inf
        self._leads = np.zeros(problem.n_series)  # and of how many it may be the left side
        self._leads[self._query.members.series(problem.roots)] = self._query.per_target or np.inf
        # Each left side has a ranked list under `--per-target`; otherwise all share one.
        self._pending: Records = self.records()
        self._goes_on = np.ones(problem.n_series if self._query.per_target else 1, bool)
        self._asked = self._goes_on.copy()
        for (records,) in checkpoint.read(_SHELF) if checkpoint else ():
            self._searches += 1
            for at in range(len(records)):
                self._keep(records[at : at + 1])
        for pending, goes_on in checkpoint.read(_PENDING) if checkpoint else ():
            self._pending, self._goes_on = pending, goes_on

    def records(self) -> Records:
        return joined([np.empty(0, record_type(self._query.pattern)), *self.kept.values()])

    def next_problem(self) -> Problem | None:
        """None once every result is known."""
        problem, query = self._problem, self._query
        if self._is_done or self._is_full():
            return None
        barred = BarredPairs(problem.inputs.excluded, tuple(self._barred), problem.n_series)
        inputs, growth = problem.inputs._replace(excluded=barred), 2 ** min(self._searches, 20)
        if query.per_target:
            # Only those whose lists are used up, as the others' still hold.
            self._asked = self._goes_on & (self._leads > 0)
            self._asked[self._lists_of(self._pending)] = False
            targets, spent = np.flatnonzero(self._asked), np.flatnonzero(self._uses[:-1] == 0)
            inputs = inputs._replace(targets=targets.astype(np.int32), left_only=spent)
            self._depth = query.per_target + min(_FIRST_DEPTH, 4 * min(growth, 4))
            query = replace(query, top_k=None, per_target=self._depth)
        else:
            wanted = _FIRST_DEPTH * growth
            wanted = min(wanted, _FIRST_DEPTH + 4 * query.top_k) if query.top_k else wanted
            self._depth = len(self.kept) + min(wanted, _MOST_AT_ONCE)
            query = replace(query, top_k=self._depth)
        query = replace(query, distinct=None, max_per_series=None)
        return Problem(problem.measure, query, inputs, problem.context)

    def take(self, ranked: Records, complete: bool) -> None:
        """Go down the results of that search, as far as none can be missing among them."""
        before, counts = len(self.kept), np.bincount(self._lists_of(ranked), None, len(self._asked))
        self._goes_on[self._asked] = counts[self._asked] == self._depth
        ranked = each_once(joined([self._pending, ranked]))
        lists, start = self._lists_of(ranked), 0
        present, from_end = np.unique(lists[::-1], return_index=True)
        for last in np.sort(len(ranked) - 1 - from_end[self._goes_on[present]]):
            self._take_run(ranked[start : last + 1])
            start = last + 1
            if not self._query.per_target or self._leads[lists[last]]:
                break
        else:
            self._take_run(ranked[start:])
            self._is_done = True
        self._pending = ranked[start:][self._are_open(ranked["members"][start:])]
        self._searches += 1
        if self._checkpoint and complete and not (self._is_done or self._is_full()):
            self._checkpoint.append(_SHELF, [self.records()[before:]])
            pending: Arrays = [self._pending, self._goes_on]
            self._checkpoint.save({"searches": self._searches}, {_PENDING: [pending]})

    def _lists_of(self, records: Records) -> Ints:
        lefts = self._query.members.series(records["members"][:, 0]).astype(np.int64)
        return lefts * bool(self._query.per_target)

    def _is_full(self) -> bool:
        return len(self.kept) == self._query.top_k or not self._leads.any()

    def _take_run(self, ranked: Records) -> None:
        while len(ranked) and not self._is_full():
            is_open = self._are_open(ranked["members"][:_LOOK_AHEAD])
            at = int(is_open.argmax()) if is_open.any() else len(is_open) - 1
            if is_open[at] and ranked["members"][at].tobytes() not in self.kept:
                self._keep(ranked[at : at + 1].copy())
            ranked = ranked[at + 1 :]

    def _are_open(self, members: Ints32) -> Bools:
        series, measure = self._query.members.series(members), self._problem.measure
        is_open = (self._uses[self._counted(series)] > 0).all(axis=1)
        if self._query.per_target:
            is_open &= self._leads[series[:, 0]] > 0
        for one, other in combinations(members.T, 2):
            is_open &= (one < 0) | (other < 0) | ~measure.are_barred(one, other)
        return np.asarray(is_open)

    def _counted(self, series: Ints32) -> Ints32:
        """Under `--per-target`, every left side is a target."""
        return series[..., 1:] if self._query.per_target else series

    def _keep(self, record: Records) -> None:
        query, members = self._query, record["members"][0]
        self.kept[members.tobytes()] = record
        series = query.members.series(members[members >= 0])
        self._uses[self._counted(series)] -= 1
        self._leads[series[0]] -= bool(query.per_target)
        if not query.per_target and len(spent := series[self._uses[series] == 0]):
            self._bar(spent, np.arange(self._problem.n_series))
        if query.distinct:
            for some, others in combinations(map(self._alike_to, series.tolist()), 2):
                self._bar(some, others)

    def _alike_to(self, series: int) -> Ints:
        if series not in self._alike:
            sizes = np.abs(self._units @ self._units[series])
            sizes[series] = 1
            self._alike[series] = np.flatnonzero(rounded(sizes) >= rounded(self._query.distinct))
        return self._alike[series]

    def _bar(self, some: Ints, others: Ints) -> None:
        self._barred.append((some, others))
        members = self._query.members
        every = np.arange(members.per_series)
        sides = [(members.first_of(series)[:, None] + every).ravel() for series in (some, others)]
        self._problem.measure.exclude(*sides)
